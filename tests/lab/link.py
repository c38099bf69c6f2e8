"""A slow link, as ssh's ProxyCommand: `link.py HOST PORT ROUND_TRIP_SECONDS BITS_A_SECOND FOLDER`.

Like a home router, it queues all that it is given. It adds the bytes that pass to FOLDER/bytes, as that file's size.
Once that reaches the number in FOLDER/cut, it breaks.
"""

import os
import queue
import socket
import sys
import threading
import time


def carry(source, sink, delay, rate, folder):
    line, free_at = queue.SimpleQueue(), 0.0
    counter = os.open(f"{folder}/bytes", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def deliver():
        for due, data in iter(line.get, None):
            time.sleep(max(0, due - time.monotonic()))
            os.ftruncate(counter, size := os.fstat(counter).st_size + len(data))
            if os.path.lexists(f"{folder}/cut") and size > int(os.readlink(f"{folder}/cut")):
                os.unlink(f"{folder}/cut")
                break
            while data:
                data = data[os.write(sink, data) :]
        os._exit(0)

    threading.Thread(target=deliver).start()
    while data := os.read(source, 1 << 14):
        free_at = max(free_at, time.monotonic()) + len(data) * 8 / rate
        line.put((free_at + delay, data))
    line.put(None)


class Link:
    """The laptop's, to every host."""

    def __init__(self, lab, folder, round_trip=0.08, rate=20e6):
        self._folder = folder
        folder.mkdir()
        (folder / "bytes").touch()
        lab.add_ssh_config(f"ProxyCommand {sys.executable} -IS {__file__} %h %p {round_trip} {rate} {folder}")

    def bytes_of(self, action):
        before = self._count()
        action()
        return self._count() - before

    def cut_after(self, size):
        (self._folder / "cut").symlink_to(str(self._count() + size))

    def _count(self):
        return (self._folder / "bytes").stat().st_size


if __name__ == "__main__":
    host, port, round_trip, rate, folder = sys.argv[1:]
    connection = socket.create_connection((host, int(port)))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    how = float(round_trip) / 2, float(rate), folder
    threading.Thread(target=carry, args=(0, connection.fileno(), *how)).start()
    carry(connection.fileno(), 1, *how)
