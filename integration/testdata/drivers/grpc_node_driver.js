// Drives clients of npm's rocketmq-client-nodejs through its public API alone, by the JSON lines of Wire.java.
'use strict';

const readline = require('readline');
const { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } = require('rocketmq-client-nodejs');
const { FilterType, TransactionResolution } = require('rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb');

const resolutions = {
  COMMIT: TransactionResolution.COMMIT,
  ROLLBACK: TransactionResolution.ROLLBACK,
  UNDECIDED: TransactionResolution.TRANSACTION_RESOLUTION_UNSPECIFIED,
};
const clients = new Map();
console.log = console.info = console.debug = console.error; // the library prints

function report(event) {
  process.stdout.write(JSON.stringify(event) + '\n');
}

function options(config) {
  return {
    endpoints: config.nameServer,
    namespace: config.namespace || '',
    sessionCredentials: config.accessKey && { accessKey: config.accessKey, accessSecret: config.secretKey },
    requestTimeout: 15000,
    logger: { debug() {}, info() {}, warn: console.error, error: console.error },
  };
}

function show(instance, message) {
  report({
    client: instance,
    delivery: {
      id: message.messageId,
      topic: message.topic,
      tag: message.tag,
      key: message.keys.join(' '),
      shardingKey: message.messageGroup,
      properties: Object.fromEntries(message.properties),
      body: message.body.toString('base64'),
      deliverAt: message.deliveryTimestamp?.getTime(),
      retries: message.deliveryAttempt - 1,
      born: message.bornTimestamp.getTime(),
      at: Date.now(),
    },
  });
}

async function produce(instance, config) {
  const checker = {
    async check(message) {
      show(instance, message);
      return resolutions[message.properties.get('onCheck')];
    },
  };
  const producer = new Producer({ ...options(config), checker: config.transactional ? checker : undefined });
  await producer.startup();
  return { producer, close: () => producer.shutdown() };
}

async function consume(instance, config) {
  const filter = new FilterExpression(config.filter, config.sql ? FilterType.SQL : FilterType.TAG);
  const subscriptions = new Map([[ config.topic, filter ]]);
  const settings = { ...options(config), consumerGroup: config.group, subscriptions };
  if (config.simple) {
    return receive(instance, config, new SimpleConsumer({ ...settings, awaitDuration: 2000 }));
  }
  const messageListener = {
    consume(message) {
      show(instance, message);
      return config.reject ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    },
  };
  const consumer = new PushConsumer({ ...settings, messageListener });
  await consumer.startup();
  return { close: () => consumer.shutdown() };
}

async function receive(instance, config, consumer) {
  await consumer.startup();
  let closing = false;
  const loop = (async () => {
    while (!closing) {
      for (const message of await consumer.receive(16, 300000)) {
        show(instance, message);
        if (config.reject) {
          await consumer.changeInvisibleDuration(message, 1000 * message.deliveryAttempt);
        } else {
          await consumer.ack(message);
        }
      }
    }
  })();
  loop.catch(console.error);
  return {
    close() {
      closing = true;
      return loop.finally(() => consumer.shutdown()); // which reports a call that has failed
    },
  };
}

async function send(producer, mode, from) {
  const transactional = mode in resolutions;
  if (!transactional && ![ 'SYNC', 'ASYNC', 'ORDERED' ].includes(mode)) {
    throw new Error(`this producer cannot send ${mode}`);
  }
  const message = {
    topic: from.topic,
    tag: from.tag,
    keys: [ from.key ],
    body: Buffer.from(from.body, 'base64'),
    properties: new Map(Object.entries(from.properties || {})),
    messageGroup: from.shardingKey || undefined,
  };
  if (from.deliverAt && transactional) {
    message.properties.set('__STARTDELIVERTIME', String(from.deliverAt));
  } else if (from.deliverAt) {
    message.deliveryTimestamp = new Date(from.deliverAt);
  }
  const began = Date.now();
  const transaction = transactional ? producer.beginTransaction() : undefined;
  const sent = await producer.send(message, transaction);
  if (mode === 'COMMIT') {
    await transaction.commit();
  } else if (mode === 'ROLLBACK') {
    await transaction.rollback();
  }
  return { id: sent.messageId, recallHandle: sent.recallHandle, began, ended: Date.now() };
}

async function perform({ op, client: instance, config, mode, messages, topic, handle }) {
  switch (op) {
    case 'PRODUCE':
      clients.set(instance, await produce(instance, config));
      break;
    case 'CONSUME':
      clients.set(instance, await consume(instance, config));
      break;
    case 'SEND':
      return send(clients.get(instance).producer, mode, messages[0]);
    case 'RECALL':
      await clients.get(instance).producer.recallMessage(topic, handle);
      break;
    case 'CLOSE':
      await clients.get(instance).close();
      clients.delete(instance);
      break;
    default:
      throw new Error(`unknown request ${op}`);
  }
}

async function serve() {
  console.error('driver ready');
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { seq, ...request } = JSON.parse(line);
    perform(request).then(receipt => report({ seq, receipt }), err => report({ seq, error: String(err) }));
  }
  process.exit(0);
}

serve();
