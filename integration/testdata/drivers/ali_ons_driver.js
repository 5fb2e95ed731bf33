// Drives one ali-ons client through its public API alone, by the JSON lines of Wire.java.
'use strict';

const readline = require('readline');
const { Consumer, Message, Producer } = require('ali-ons');
const httpclient = require('urllib');

let client;

function report(event) {
  process.stdout.write(JSON.stringify(event) + '\n');
}

function options(instance, config) {
  return {
    httpclient,
    // The default onsAddr is Aliyun's, so it is replaced even where nameSrv makes it idle.
    onsAddr: config.addressURL || `http://${config.nameServer.split(';')[0]}/`,
    nameSrv: config.addressURL ? undefined : config.nameServer.split(';'),
    accessKeyId: config.accessKey,
    accessKeySecret: config.secretKey,
    namespace: config.namespace || '',
    instanceName: instance,
    clientIP: '127.0.0.1',
    sendMsgTimeout: 15000,
    // It ignores a broker's notice that its group has changed, and waits for the next of these.
    rebalanceInterval: 1000,
  };
}

async function start(instance, started) {
  client = started;
  client.on('error', err => {
    console.error(err.message);
    report({ client: instance, complaint: err.message });
  });
  await client.ready();
}

async function consume(instance, config) {
  const consumer = new Consumer({
    ...options(instance, config),
    consumerGroup: config.group,
    maxReconsumeTimes: config.maxRetries || 16,
  });
  await start(instance, consumer);
  consumer.subscribe(config.topic, '*', async message => {
    report({ client: instance, delivery: delivery(message, config) });
    if (config.reject) {
      // The library heeds ACTION_RETRY on a first delivery only.
      throw new Error('rejected, as asked');
    }
  });
}

function delivery(message, config) {
  // The library leaves its own prefix on what it delivers.
  const prefix = config.namespace ? config.namespace + '%' : '';
  return {
    // It sends no UNIQ_KEY, so only this property links a held message to its receipt.
    id: message.properties.TMINUS_ID || message.originMessageId || message.msgId,
    topic: message.topic.slice(prefix.length),
    tag: message.tags,
    key: message.keys,
    properties: message.properties,
    body: message.body.toString('base64'),
    deliverAt: Number(message.getStartDeliverTime()),
    retries: message.reconsumeTimes,
    born: Number(message.bornTimestamp),
    at: Date.now(),
  };
}

async function send(mode, from) {
  if (mode !== 'SYNC' && mode !== 'ORDERED') {
    throw new Error(`this producer cannot send ${mode}`);
  }
  const message = new Message(from.topic, from.tag, Buffer.from(from.body, 'base64'));
  message.keys = [ from.key ];
  Object.assign(message.properties, from.properties);
  if (from.deliverAt) {
    message.setStartDeliverTime(from.deliverAt);
  }
  if (from.level) {
    message.delayTimeLevel = from.level;
  }
  if (from.shardingKey) {
    message.shardingKey = from.shardingKey;
  }
  const began = Date.now();
  const result = await client.send(message);
  return { id: result.msgId, began, ended: Date.now() };
}

function perform({ op, client: instance, config, mode, messages }) {
  switch (op) {
    case 'PRODUCE':
      return start(instance, new Producer({ ...options(instance, config), producerGroup: config.group }));
    case 'CONSUME':
      return consume(instance, config);
    case 'SEND':
      return send(mode, messages[0]);
    case 'CLOSE':
      return client.close();
    default:
      throw new Error(`unknown request ${op}`);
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
