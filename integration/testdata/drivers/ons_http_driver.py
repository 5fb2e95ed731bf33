"""Drives one client of PyPI's mq-http-sdk through its public API alone. OnsHttpDriver.java says what it does."""

import base64
import json
import os
import sys
import threading
import time
import traceback

from mq_http_sdk.mq_client import MQClient
from mq_http_sdk.mq_exception import MQServerException
from mq_http_sdk.mq_producer import TopicMessage

events_lock = threading.Lock()


def report(**event):
    with events_lock:
        print(json.dumps(event), flush=True)


def now():
    return time.time_ns() // 1_000_000


def connect(config):
    """A client has one connection, so each thread needs its own."""
    keys = config.get("accessKey", "exampleKey"), config.get("secretKey", "exampleSecret")
    return MQClient("http://" + config["nameServer"], *keys)


def build(source):
    message = TopicMessage(base64.b64decode(source["body"]).decode(), source["tag"])
    message.set_message_key(source["key"])
    for name, value in source.get("properties", {}).items():
        message.put_property(name, value)
    if source["deliverAt"]:
        message.set_start_deliver_time(source["deliverAt"])
    if source["shardingKey"]:
        message.set_sharding_key(source["shardingKey"])
    return message


def delivery(topic, message):
    return {
        "at": now(),
        "id": message.message_id,
        "topic": topic,
        "tag": message.message_tag,
        "key": message.get_message_key().strip(),
        "properties": message.properties,
        "body": base64.b64encode(message.message_body.encode()).decode(),
        "deliverAt": message.get_start_deliver_time(),
        "shardingKey": message.get_sharding_key(),
        "retries": message.consumed_times - 1,
        "born": message.publish_time,
    }


def keep_polling(poll, handle):
    def loop():
        while True:
            try:
                for message in poll(16, 1):
                    handle(message)
            except MQServerException as failure:
                if failure.type == "InternalError":
                    traceback.print_exc()
                    time.sleep(0.2)
                elif failure.type != "MessageNotExist":
                    raise

    threading.Thread(target=loop, daemon=True).start()


def acknowledge(consumer, message):
    """Returns the handles that were refused."""
    try:
        consumer.ack_message([message.receipt_handle, *message.get_property("alsoAck").split()])
    except MQServerException as failure:
        if not failure.sub_errors:
            raise
        return " ".join(f"{error['ReceiptHandle']} {error['ErrorCode']}" for error in failure.sub_errors)
    return ""


def decide(producer, mode, handle):
    if mode == "COMMIT":
        producer.commit(handle)
    elif mode == "ROLLBACK":
        producer.rollback(handle)


class Driver:
    def produce(self, request):
        self.name = request["client"]
        self.config = request["config"]
        self.client = connect(self.config)
        self.checked_topics = set()

    def consume(self, request):
        config = request["config"]
        topic = config["topic"]
        consumer = connect(config).get_consumer(config.get("namespace"), topic, config["group"], "unpaid || paid")

        def handle(message):
            shown = delivery(topic, message)
            if not config["reject"]:
                shown["properties"]["refused"] = acknowledge(consumer, message)
            report(client=request["client"], delivery=shown)

        keep_polling(consumer.consume_message_orderly if config["orderly"] else consumer.consume_message, handle)

    def send(self, request):
        source = request["messages"][0]
        topic = source["topic"]
        message = build(source)
        began = now()
        if self.config["transactional"]:
            self.check(topic)
            message.set_trans_check_immunity_time(10 if request["mode"] == "UNDECIDED" else 300)
            producer = self.client.get_trans_producer(self.config.get("namespace"), topic, self.config["group"])
            result = producer.publish_message(message)
            decide(producer, request["mode"], result.receipt_handle)
        else:
            result = self.client.get_producer(self.config.get("namespace"), topic).publish_message(message)
        return {"id": result.message_id, "began": began, "ended": now()}

    def check(self, topic):
        if topic in self.checked_topics:
            return
        self.checked_topics.add(topic)
        producer = connect(self.config).get_trans_producer(self.config.get("namespace"), topic, self.config["group"])

        def handle(half):
            report(client=self.name, delivery=delivery(topic, half))
            decide(producer, half.get_property("onCheck"), half.receipt_handle)

        keep_polling(producer.consume_half_message, handle)

    def close(self, _request):
        """The library has nothing to close."""


def serve():
    driver = Driver()
    operations = {"PRODUCE": driver.produce, "CONSUME": driver.consume, "SEND": driver.send, "CLOSE": driver.close}
    print("driver ready", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            report(seq=request["seq"], receipt=operations[request["op"]](request))
        except Exception as failure:
            report(seq=request["seq"], error=f"{type(failure).__name__}: {failure}")
    os._exit(0)


serve()
