"""The gap between trials on a real, idle GPU, as root and with nvcc: `python benchmarks/gpu.py`."""

import statistics
import subprocess
from itertools import pairwise

from run import median_seconds, report, researcher, stamps

from bench import until
from lab import RealGpuLab

# The shell's own stamps count CUDA's start and end as the trial's time.
SOURCE = """int main() {
    void *memory;
    return cudaMalloc(&memory, 8L << 30) || cudaMemset(memory, 1, 8L << 30) || cudaDeviceSynchronize();
}"""


def gap(lab):
    with researcher(lab, 1) as alice:
        subprocess.run(["nvcc", alice.write("fill.cu", SOURCE), "-o", alice.project / "fill"], check=True)
        script = (alice.project / "stamped.sh").read_text().replace("sleep $NAP", "./fill || exit")
        alice.write("stamped.sh", script, mode=0o755)
        alice.ct("sweep", alice.sweep_file(16, "./stamped.sh"), "-m", "gpu1{0}")
        until(lambda: len(stamps(alice)) == 32)
        gaps = [start - end for end, start in list(pairwise(stamps(alice)))[1::2]]
        report("gap between trials that fill 8 GB (s)", statistics.median(gaps), 0.1, f"worst {max(gaps):.3f}")
    query = ["nvidia-smi", "--query-gpu=memory.used,utilization.gpu", "--format=csv"]
    report("one nvidia-smi call (s)", median_seconds(lambda: subprocess.check_output(query)), None, "")


if __name__ == "__main__":
    with RealGpuLab(["gpu1"]) as lab:
        gap(lab)
