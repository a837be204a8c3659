"""Calls a model host over gRPC. With a port and a certificate's file, it is that host."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

if len(sys.argv) == 2:
    trusted = grpc.ssl_channel_credentials(Path(os.environ["PRIVATE_AUTHORITY"]).read_bytes())
    with grpc.secure_channel("generativelanguage.googleapis.com:443", trusted) as channel:
        print(channel.unary_unary("/model/echo")(sys.argv[1].encode(), timeout=20).decode())
else:
    echo = grpc.unary_unary_rpc_method_handler(lambda request, _: request)
    handler = grpc.method_handlers_generic_handler("model", {"echo": echo})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    pem = Path(sys.argv[2]).read_bytes()
    credentials = grpc.ssl_server_credentials([(pem, pem)])
    print(server.add_secure_port(f"127.0.0.1:{sys.argv[1]}", credentials), flush=True)
    server.start()
    server.wait_for_termination()
