"""Drives one client of PyPI's rocketmq through its public API alone, by the JSON lines of Wire.java."""

import base64
import contextlib
import json
import os
import sys
import threading
import time
import zlib
from concurrent.futures import Future

# The C++ library logs under the home directory, and prints to standard output.
os.environ["HOME"] = os.getcwd()
events = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

from rocketmq.client import Message, Producer, PushConsumer
from rocketmq.exceptions import ProducerSendSyncFailed

START_DELIVER_TIME = "__STARTDELIVERTIME"
# A received message cannot list its properties, so this one names the others.
NAMES = "propertyNames"

events_lock = threading.Lock()


class Rejected(Exception):
    """Fails a message. The library raises a true exception again inside its C callback, whose result is then undefined."""

    def __bool__(self):
        return False


def report(**event):
    with events_lock:
        print(json.dumps(event), file=events, flush=True)


def now():
    return time.time_ns() // 1_000_000


def configure(client, config):
    # Without an address the library asks a built-in outside host for one.
    client.set_namesrv_addr(config["nameServer"])
    if "accessKey" in config:
        client.set_session_credentials(config["accessKey"], config["secretKey"], "ALIYUN")
    return client


def build(source):
    message = Message(source["topic"])
    message.set_tags(source["tag"])
    message.set_keys(source["key"])
    message.set_body(base64.b64decode(source["body"]))
    properties = source.get("properties", {})
    for name, value in properties.items():
        message.set_property(name, value)
    if properties:
        message.set_property(NAMES, " ".join(properties))
    if source["deliverAt"]:
        message.set_property(START_DELIVER_TIME, str(source["deliverAt"]))
    if source["level"]:
        message.set_delay_time_level(source["level"])
    return message


def delivery(message):
    def text(name):
        return (message.get_property(name) or b"").decode()

    return {
        "at": now(),
        "id": message.id,
        "topic": message.topic,
        "tag": message.tags.decode(),
        "key": message.keys.decode().strip(),
        "properties": {name: text(name) for name in text(NAMES).split()},
        "body": base64.b64encode(message.body).decode(),
        "deliverAt": int(text(START_DELIVER_TIME) or 0),
        "retries": message.reconsume_times,
        "born": message.born_timestamp,
    }


class Driver:
    spare_tries = 3
    has_sent = False

    def produce(self, request):
        config = request["config"]
        self.client = configure(Producer(config["group"], timeout=15_000), config)
        self.client.start()
        self.connecting_until = time.monotonic() + 3

    def consume(self, request):
        config = request["config"]

        def listener(message):
            report(client=request["client"], delivery=delivery(message))
            if config["reject"]:
                raise Rejected

        self.client = configure(PushConsumer(config["group"], orderly=config["orderly"]), config)
        self.client.set_instance_name(request["client"])
        self.client.subscribe(config["topic"], listener)
        self.client.start()

    def send(self, request):
        began = now()
        result = self.invoke_patiently(request["mode"], request["messages"])
        receipt = {"began": began, "ended": now()}
        if result:
            receipt["id"] = result.msg_id
        return receipt

    def invoke_patiently(self, mode, sources):
        """Tries an early send again: the library fails it if two of its threads connect to a broker at once."""
        while self.spare_tries and (not self.has_sent or time.monotonic() < self.connecting_until):
            with contextlib.suppress(ProducerSendSyncFailed):
                result = self.invoke(mode, sources)
                self.has_sent = True
                return result
            self.spare_tries -= 1
            time.sleep(0.5)
        return self.invoke(mode, sources)

    def invoke(self, mode, sources):
        messages = [build(source) for source in sources]
        if mode == "SYNC":
            return self.client.send_sync(messages[0])
        if mode == "ASYNC":
            outcome = Future()
            self.client.send_async(messages[0], outcome.set_result, outcome.set_exception)
            return outcome.result()
        if mode == "ONE_WAY":
            return self.client.send_oneway(messages[0])
        if mode == "BATCH":
            return self.client.send_batch(messages)
        if mode == "ORDERED":
            return self.client.send_orderly(messages[0], zlib.crc32(sources[0]["shardingKey"].encode()) >> 1)
        raise ValueError(f"this producer cannot send {mode}")

    def close(self, _request):
        self.client.shutdown()


def serve():
    driver = Driver()
    operations = {"PRODUCE": driver.produce, "CONSUME": driver.consume, "SEND": driver.send, "CLOSE": driver.close}
    print("driver ready", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            report(seq=request["seq"], receipt=operations[request["op"]](request))
        except Exception as failure:
            report(seq=request["seq"], error=repr(failure))
    os._exit(0)


serve()
