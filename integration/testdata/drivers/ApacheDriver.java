// Compiled against apache-5.5.0.
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;

/**
 * Drives Apache's client through its public API alone. It is compiled against 5.5.0 and runs on
 * releases back to 4.2.0, so what those lack is kept in classes that load only when used.
 */
public class ApacheDriver extends Driver {
    public static void main(String[] args) throws IOException {
        new ApacheDriver().serve();
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) throws Exception {
        return config.transactional ? new Transactional(instance, config, checked) : new Plain(instance, config);
    }

    @Override
    Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) throws Exception {
        DefaultMQPushConsumer consumer =
                new DefaultMQPushConsumer(config.group, signer(config), new AllocateMessageQueueAveragely());
        configure(consumer, instance, config);
        consumer.setConsumeThreadMin(4);
        if (config.maxRetries > 0) {
            consumer.setMaxReconsumeTimes(config.maxRetries);
        }
        consumer.subscribe(config.topic, "*");
        if (config.orderly) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                messages.forEach(message -> received.accept(delivery(message)));
                return config.reject ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                messages.forEach(message -> received.accept(delivery(message)));
                return config.reject ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        consumer.start();
        return consumer::shutdown;
    }

    @SuppressWarnings("deprecation") // its successor puts no prefix on names
    static void configure(ClientConfig client, String instance, Wire.Config config) {
        // Without an address the library asks a built-in outside host for one.
        client.setNamesrvAddr(Objects.requireNonNull(config.nameServer));
        client.setInstanceName(instance);
        if (config.namespace != null) {
            client.setNamespace(config.namespace);
        }
    }

    private static RPCHook signer(Wire.Config config) {
        return config.accessKey == null ? null : Signer.of(config);
    }

    static Message message(Wire.Message from) {
        Message message = new Message(from.topic, from.tag, from.key, from.bytes());
        // 5.x reserves the TIMER_ names and has a setter for each, which does the same as this.
        message.getProperties().putAll(from.properties);
        if (from.deliverAt != 0) {
            message.putUserProperty("__STARTDELIVERTIME", Long.toString(from.deliverAt));
        }
        if (from.level != 0) {
            message.setDelayTimeLevel(from.level);
        }
        return message;
    }

    static Wire.Delivery delivery(MessageExt message) {
        Wire.Delivery delivery = new Wire.Delivery();
        delivery.id = message.getMsgId();
        if (message instanceof MessageClientExt) {
            delivery.offsetId = ((MessageClientExt) message).getOffsetMsgId();
        }
        InetSocketAddress host = (InetSocketAddress) message.getStoreHost();
        delivery.storeHost = host.getAddress().getHostAddress() + ":" + host.getPort();
        delivery.topic = message.getTopic();
        delivery.tag = message.getTags();
        delivery.key = message.getKeys();
        delivery.setBytes(message.getBody());
        delivery.properties.putAll(message.getProperties());
        delivery.deliverAt = Long.parseLong(delivery.properties.getOrDefault("__STARTDELIVERTIME", "0"));
        delivery.born = message.getBornTimestamp();
        delivery.retries = message.getReconsumeTimes();
        return delivery;
    }

    static Wire.Receipt receipt(SendResult result) {
        Wire.Receipt receipt = new Wire.Receipt();
        receipt.id = result.getMsgId();
        receipt.offsetId = result.getOffsetMsgId();
        receipt.broker = result.getMessageQueue().getBrokerName();
        receipt.queue = result.getMessageQueue().getQueueId();
        receipt.queueOffset = result.getQueueOffset();
        try {
            receipt.recallHandle = result.getRecallHandle();
        } catch (NoSuchMethodError before532) {
            receipt.recallHandle = null;
        }
        return receipt;
    }

    static LocalTransactionState state(Wire.Mode mode) {
        switch (mode) {
            case COMMIT:
                return LocalTransactionState.COMMIT_MESSAGE;
            case ROLLBACK:
                return LocalTransactionState.ROLLBACK_MESSAGE;
            default:
                return LocalTransactionState.UNKNOW;
        }
    }

    /** Passes the outcome of an asynchronous send to result. */
    static SendCallback completing(CompletableFuture<SendResult> result) {
        return new SendCallback() {
            @Override
            public void onSuccess(SendResult sent) {
                result.complete(sent);
            }

            @Override
            public void onException(Throwable thrown) {
                result.completeExceptionally(thrown);
            }
        };
    }

    private static final class Signer {
        static RPCHook of(Wire.Config config) {
            return new AclClientRPCHook(new SessionCredentials(config.accessKey, config.secretKey));
        }
    }

    private static final class Plain implements Producer {
        private final DefaultMQProducer producer;

        Plain(String instance, Wire.Config config) throws Exception {
            producer = new DefaultMQProducer(config.group, signer(config));
            configure(producer, instance, config);
            if (!config.ownTimeout) {
                producer.setSendMsgTimeout(15_000);
            }
            producer.start();
        }

        @Override
        public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) throws Exception {
            Message message = message(messages.get(0));
            switch (mode) {
                case SYNC:
                    return receipt(producer.send(message));
                case ASYNC:
                    return receipt(sendAsync(message).get());
                case ONE_WAY:
                    producer.sendOneway(message);
                    return new Wire.Receipt();
                case BATCH:
                    return receipt(producer.send(messages.stream().map(ApacheDriver::message).collect(Collectors.toList())));
                case ORDERED:
                    return receipt(producer.send(message,
                            (queues, unused, key) -> queues.get(Math.floorMod(key.hashCode(), queues.size())),
                            messages.get(0).shardingKey));
                default:
                    throw new UnsupportedOperationException("this producer cannot send " + mode);
            }
        }

        private CompletableFuture<SendResult> sendAsync(Message message) throws Exception {
            CompletableFuture<SendResult> result = new CompletableFuture<>();
            producer.send(message, completing(result));
            return result;
        }

        @Override
        public void recall(String topic, String handle) throws Exception {
            producer.recallMessage(topic, handle);
        }

        @Override
        public void close() {
            producer.shutdown();
        }
    }

    private static final class Transactional implements Producer {
        private final TransactionMQProducer producer;

        Transactional(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) throws Exception {
            producer = new TransactionMQProducer(config.group, signer(config));
            configure(producer, instance, config);
            producer.setSendMsgTimeout(15_000);
            // A broker checks back only with producers whose heartbeat it has seen.
            producer.setHeartbeatBrokerInterval(1_000);
            producer.setTransactionListener(new TransactionListener() {
                @Override
                public LocalTransactionState executeLocalTransaction(Message message, Object mode) {
                    return state((Wire.Mode) mode);
                }

                @Override
                public LocalTransactionState checkLocalTransaction(MessageExt message) {
                    checked.accept(delivery(message));
                    return state(Wire.Mode.valueOf(message.getUserProperty(Wire.ON_CHECK)));
                }
            });
            producer.start();
        }

        @Override
        public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) throws Exception {
            return receipt(producer.sendMessageInTransaction(message(messages.get(0)), mode));
        }

        @Override
        public void close() {
            producer.shutdown();
        }
    }
}
