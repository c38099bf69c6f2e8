"""What a courier's link lets through."""

import asyncio
import random

import pytest

from clustertool.host.peers import channel

KEY = channel.key_of("secret", "gpu1")


def exchange(key=KEY, spoil=lambda data: data):
    """Two messages, whose frames `spoil` may alter. Returns those that the listener accepts."""
    heard = []

    async def run():
        finished = asyncio.Event()

        async def listen(reader, writer):
            try:
                link = (await channel.answer(reader, writer, {"other": b"x", "batch": KEY}))[1]
                while True:
                    heard.append((await link.receive())["joins"])
            except channel.Broken:
                writer.close()
                finished.set()

        server = await asyncio.start_server(listen, "127.0.0.1", 0)
        link = await channel.call("127.0.0.1", server.sockets[0].getsockname()[1], key)
        if link:
            frames, write = [], link._writer.write
            link._writer.write = frames.append
            link.send({"joins": "a"})
            link.send({"joins": "b"})
            write(b"".join(spoil(frames)))
            link.close()
        await finished.wait()
        server.close()

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        loop.run_until_complete(run())
    finally:
        asyncio.set_event_loop(None)
        loop.close()
    return heard


def test_only_the_secret_for_that_host_opens_a_link():
    assert exchange() == ["a", "b"]
    assert exchange(channel.key_of("secreT", "gpu1")) == exchange(channel.key_of("secret", "gpu2")) == []


@pytest.mark.parametrize("order, heard", [([0, 0, 1], ["a"]), ([1, 0], []), ([1], [])])
def test_a_frame_cannot_be_repeated_moved_or_left_out(order, heard):
    assert exchange(spoil=lambda frames: [frames[at] for at in order]) == heard


def test_no_changed_bit_passes_and_no_frame_of_an_earlier_link():
    chance, earlier = random.Random(1), []

    def flip(frames):
        data = bytearray(frames[1])
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        earlier[:] = frames
        return [frames[0], bytes(data)]

    for _ in range(40):
        assert exchange(spoil=flip) == ["a"]
    assert exchange(spoil=lambda frames: earlier) == []
