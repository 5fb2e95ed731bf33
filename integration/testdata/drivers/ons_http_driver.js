// Drives one client of npm's @aliyunmq/mq-http-sdk through its public API alone. OnsHttpDriver.java says what it does.
'use strict';

const readline = require('readline');
const { setTimeout: sleep } = require('timers/promises');
const { MQClient, MessageProperties } = require('@aliyunmq/mq-http-sdk');

// The library gives a request 3 s, which a busy machine can use up.
class PatientClient extends MQClient {
  request(method, resource, type, body, options) {
    return super.request(method, resource, type, body, { timeout: 15000, ...options });
  }
}

let name, config, client;
const checkedTopics = new Set();

function report(event) {
  process.stdout.write(JSON.stringify(event) + '\n');
}

function connect(request) {
  name = request.client;
  config = request.config;
  const scheme = process.argv[2] || 'http';
  client = new PatientClient(
    `${scheme}://${config.nameServer}`, config.accessKey || 'exampleKey', config.secretKey || 'exampleSecret');
}

function delivery(topic, message) {
  return {
    at: Date.now(),
    id: message.MessageId,
    topic,
    tag: message.MessageTag,
    key: message.MessageKey.trim(),
    properties: message.Properties,
    body: Buffer.from(message.MessageBody).toString('base64'),
    deliverAt: message.StartDeliverTime,
    shardingKey: message.ShardingKey,
    retries: message.ConsumedTimes - 1,
    born: Number(message.PublishTime),
  };
}

async function keepPolling(poll, handle) {
  for (;;) {
    try {
      for (const message of (await poll(16, 1)).body) {
        await handle(message);
      }
    } catch (err) {
      if (err.Code === 'InternalError') {
        console.error(err);
        await sleep(200);
      } else if (err.Code !== 'MessageNotExist') {
        throw err;
      }
    }
  }
}

// The library does not throw for refused handles.
function refusedIn(reply) {
  return (reply.body || []).map(error => `${error.ReceiptHandle} ${error.ErrorCode}`).join(' ');
}

function consume() {
  const consumer = client.getConsumer(config.namespace, config.topic, config.group, 'unpaid || paid');
  const poll = config.orderly ? consumer.consumeMessageOrderly : consumer.consumeMessage;
  keepPolling(poll.bind(consumer), async message => {
    const shown = delivery(config.topic, message);
    if (!config.reject) {
      const handles = [ message.ReceiptHandle, message.Properties.alsoAck ].filter(Boolean);
      shown.properties.refused = refusedIn(await consumer.ackMessage(handles));
    }
    report({ client: name, delivery: shown });
  });
}

async function decide(producer, mode, handle) {
  if (mode === 'UNDECIDED') {
    return '';
  }
  return refusedIn(await (mode === 'COMMIT' ? producer.commit(handle) : producer.rollback(handle)));
}

function check(producer, topic) {
  if (checkedTopics.has(topic)) {
    return;
  }
  checkedTopics.add(topic);
  keepPolling(producer.consumeHalfMessage.bind(producer), async half => {
    report({ client: name, delivery: delivery(topic, half) });
    await decide(producer, half.Properties.onCheck, half.ReceiptHandle);
  });
}

async function send(mode, from) {
  const properties = new MessageProperties();
  properties.messageKey(from.key);
  properties.startDeliverTime(from.deliverAt || null);
  properties.shardingKey(from.shardingKey || null);
  for (const [ key, value ] of Object.entries(from.properties || {})) {
    properties.putProperty(key, value);
  }
  let producer = client.getProducer(config.namespace, from.topic);
  if (config.transactional) {
    producer = client.getTransProducer(config.namespace, from.topic, config.group);
    check(producer, from.topic);
    properties.transCheckImmunityTime(mode === 'UNDECIDED' ? 10 : 300);
  }
  const began = Date.now();
  const { body } = await producer.publishMessage(Buffer.from(from.body, 'base64').toString(), from.tag, properties);
  const refused = config.transactional && await decide(producer, mode, body.ReceiptHandle);
  if (refused) {
    throw new Error(refused);
  }
  return { id: body.MessageId, began, ended: Date.now() };
}

function perform(request) {
  switch (request.op) {
    case 'PRODUCE':
      return connect(request);
    case 'CONSUME':
      connect(request);
      return consume();
    case 'SEND':
      return send(request.mode, request.messages[0]);
    case 'CLOSE':
      return undefined; // the library has nothing to close
    default:
      throw new Error(`unknown request ${request.op}`);
  }
}

async function serve() {
  console.error('driver ready');
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    try {
      report({ seq: request.seq, receipt: await perform(request) });
    } catch (err) {
      report({ seq: request.seq, error: String(err) });
    }
  }
  process.exit(0);
}

serve();
