"""Prints rocketmq-python-client's own description of its gRPC service, as a FileDescriptorSet in Base64."""

import base64

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from rocketmq.grpc_protocol import service_pb2


def with_imports(file):
    return {file}.union(*map(with_imports, file.dependencies))


files = FileDescriptorSet()
for each in with_imports(service_pb2.DESCRIPTOR):
    each.CopyToProto(files.file.add())
print(base64.b64encode(files.SerializeToString()).decode())
