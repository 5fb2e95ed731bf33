"""Drives clients of PyPI's rocketmq-python-client through its public API alone, by the JSON lines of Wire.java."""

import base64
import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from rocketmq import (ClientConfiguration, ConsumeResult, Credentials, FilterExpression, Message, MessageListener,
                      Producer, PushConsumer, SimpleConsumer, TransactionChecker, TransactionResolution)
from rocketmq.grpc_protocol import FilterType

events = sys.stdout
sys.stdout = sys.stderr
events_lock = threading.Lock()

RESOLUTIONS = {
    "COMMIT": TransactionResolution.COMMIT,
    "ROLLBACK": TransactionResolution.ROLLBACK,
    "UNDECIDED": TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED,
}


def report(**event):
    with events_lock:
        print(json.dumps(event), file=events, flush=True)


def now():
    return time.time_ns() // 1_000_000


def settings(config):
    credentials = Credentials(config.get("accessKey", ""), config.get("secretKey", ""))
    return ClientConfiguration(config["nameServer"], credentials, config.get("namespace", ""), request_timeout=15)


def build(source, transactional):
    message = Message()
    message.topic = source["topic"]
    message.tag = source["tag"]
    message.keys = source["key"]
    message.body = base64.b64decode(source["body"])
    for name, value in source.get("properties", {}).items():
        message.add_property(name, value)
    if source["shardingKey"]:
        message.message_group = source["shardingKey"]
    due = source["deliverAt"]
    if due and (transactional or due % 1000):
        message.add_property("__STARTDELIVERTIME", str(due))
    elif due:
        message.delivery_timestamp = due // 1000
    return message


class Client(MessageListener, TransactionChecker):
    def __init__(self, name):
        self.name = name
        self.closing = False
        self.loop = None

    def show(self, message):
        report(client=self.name, delivery={
            "at": now(),
            "id": message.message_id,
            "topic": message.topic,
            "tag": message.tag,
            "key": " ".join(message.keys),
            "shardingKey": message.message_group,
            "properties": message.properties,
            "body": base64.b64encode(message.body).decode(),
            "deliverAt": message.delivery_timestamp,
            "retries": message.delivery_attempt - 1,
            "born": message.born_timestamp,
        })

    def check(self, message):
        self.show(message)
        return RESOLUTIONS[message.properties["onCheck"]]

    def consume(self, message):
        self.show(message)
        return ConsumeResult.FAILURE if self.config["reject"] else ConsumeResult.SUCCESS

    def receive_until_closed(self):
        while not self.closing:
            for message in self.client.receive(16, 300) or []:
                if self.consume(message) == ConsumeResult.SUCCESS:
                    self.client.ack(message)
                else:
                    self.client.change_invisible_duration(message, message.delivery_attempt)

    def on_produce(self, request):
        self.config = request["config"]
        self.client = Producer(settings(self.config), checker=self if self.config["transactional"] else None)
        self.client.startup()

    def on_consume(self, request):
        config = self.config = request["config"]
        kind = FilterType.SQL if config["sql"] else FilterType.TAG
        filters = {config["topic"]: FilterExpression(config["filter"], kind)}
        if config["simple"]:
            self.client = SimpleConsumer(settings(config), config["group"], filters, await_duration=2)
            self.client.startup()
            self.loop = ThreadPoolExecutor(1).submit(self.receive_until_closed)
        else:
            self.client = PushConsumer(settings(config), config["group"], self, filters, consumption_thread_count=4)
            self.client.startup()

    def on_send(self, request):
        began = now() // 1000 * 1000  # the library gives a born time in whole seconds
        sent = self.send(request["mode"], build(request["messages"][0], self.config["transactional"]))
        return {"id": sent.message_id, "recallHandle": sent.recall_handle, "began": began, "ended": now()}

    def send(self, mode, message):
        if mode in ("SYNC", "ORDERED"):
            return self.client.send(message)
        if mode == "ASYNC":
            return self.client.send_async(message).result()
        if mode not in RESOLUTIONS:
            raise ValueError(f"this producer cannot send {mode}")
        transaction = self.client.begin_transaction()
        sent = self.client.send(message, transaction)
        if mode == "COMMIT":
            transaction.commit()
        elif mode == "ROLLBACK":
            transaction.rollback()
        return sent

    def on_recall(self, request):
        self.client.recall_message(request["topic"], request["handle"])

    def on_close(self, _request):
        self.closing = True
        try:
            if self.loop:
                self.loop.result()  # which reports a call that has failed
        finally:
            self.client.shutdown()

    def answer(self, request):
        try:
            report(seq=request["seq"], receipt=getattr(self, "on_" + request["op"].lower())(request))
        except Exception as failure:
            report(seq=request["seq"], error=f"{type(failure).__name__}: {failure}")


def serve():
    clients = {}
    print("driver ready", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        client = clients.setdefault(request["client"], Client(request["client"]))
        threading.Thread(target=client.answer, args=(request,)).start()
    os._exit(0)


serve()
