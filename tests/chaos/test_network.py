"""The relays that a campaign cuts and slows."""

import socket
from contextlib import ExitStack

import pytest

from bench.chaos.network import Network
from sendonce.sandbox.stack.processes import LOOPBACK, wait_until


def test_a_cut_link_delivers_late_and_in_order_unless_it_is_reset(tmp_path):
    with ExitStack() as cleanup:
        network = cleanup.enter_context(Network(tmp_path / "log"))
        server = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
        port = network.add("link", server.getsockname()[1])

        def send_into_a_cut():
            held_back = network.change("link", is_cut=True)
            with socket.create_connection((LOOPBACK, port)) as near:
                near.sendall(b"first ")
                wait_until(lambda: network.change("link") > held_back, "data to be held back")
                near.sendall(b"second")
            far = cleanup.enter_context(server.accept()[0])
            with pytest.raises(BlockingIOError):
                far.recv(1, socket.MSG_DONTWAIT)
            return far

        far = send_into_a_cut()
        network.change("link", is_cut=False, delay=0.01)
        assert far.recv(64, socket.MSG_WAITALL) == b"first second"

        far = send_into_a_cut()
        network.change("link", is_cut=False, resets=True)
        assert far.recv(64) == b""
