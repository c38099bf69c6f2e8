"""`ct why` on what CUDA and NCCL really print."""

TORCH = "import os, torch, torch.distributed as dist\nones = lambda *size: torch.ones(*size, device='cuda')\n"
NCCL = "dist.init_process_group('nccl'); dist.all_reduce(ones(1)); torch.cuda.synchronize()"
WILD = """class Wild:
    __cuda_array_interface__ = {"shape": (9,), "typestr": "<f4", "data": (ones(1).data_ptr(), False), "version": 2,
                                "strides": (1 << 40,)}
print(torch.as_tensor(Wild(), device="cuda").sum())
"""
KERNEL = """#include <cstdio>
__global__ void put(int *where) { *where = 1; }
int main() {
    put<<<1, 1>>>(nullptr);
    cudaError_t error = cudaGetLastError();
    fprintf(stderr, "CUDA error: %s\\n", cudaGetErrorString(error ? error : cudaDeviceSynchronize()));
    return 1;
}
"""
# The cause, the program, and ct's words before it.
CASES = [
    ("gpu-oom", "ones(2**40)", "python"),
    ("gpu-oom", "ones(2**40)", "--env PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync python"),
    ("gpu-oom", "ones(2**40)", "--env PYTORCH_NO_CUDA_MEMORY_CACHING=1 python"),
    ("cuda-assert", "print(torch.nn.functional.cross_entropy(ones(2, 3), ones(2).long() * 9))", "python"),
    ("cuda-assert", "print(torch.nn.Embedding(3, 8).cuda()(ones(999).long() * 9) @ ones(8, 8))", "python"),
    ("cuda-assert", NCCL + "; dist.all_reduce(ones(2)[ones(1).long() * 9]); print(ones(1))", "torchrun"),
    ("cuda-illegal-access", WILD, "python"),
    ("invalid-device", "torch.cuda.set_device(1)", "python"),
    ("invalid-device", "ones(1)", "-g 0 python"),
    ("invalid-device", "torch.cuda.set_device(int(os.environ['LOCAL_RANK']));" + NCCL, "torchrun --nproc_per_node 2"),
    ("duplicate-gpu", NCCL, "torchrun --nproc_per_node 2"),
    ("network-interface", NCCL, "--env NCCL_SOCKET_IFNAME=nope0 torchrun"),
    ("user-exception", "ones(1) + torch.ones(2)", "python"),
]


def test_each_cause_is_named_for_the_job_and_from_its_log_alone(single, nvcc):
    jobs = []
    for number, (cause, code, words) in enumerate(CASES):
        share = [] if "-g 0" in words else ["-pg", "16"]
        jobs.append((cause, single.submit(*share, *words.split(), single.write(f"c{number}.py", TORCH + code).name)))
    jobs.append(("cuda-illegal-access", single.submit("-pg", "16", nvcc("wild", KERNEL, "-arch=native"))))
    # Machine code for one other generation of GPUs, and nothing that the driver could compile.
    other = nvcc("other", KERNEL, "-gencode=arch=compute_75,code=sm_75")
    jobs.append(("gpu-arch-mismatch", single.submit("-pg", "16", other)))
    single.ct("wait", *(job for _, job in jobs), code=1)
    found = []
    for _, job in jobs:
        log = single.write(f"{job}.log", single.ct("logs", job).stdout)
        found.append((single.json("why", job)["cause"], single.json("why", "--log", log)["cause"]))
    assert found == [(cause, cause) for cause, _ in jobs]
