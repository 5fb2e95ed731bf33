// Compiled against grpc-java-5.0.7.
import java.io.Closeable;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** Drives rocketmq-client-java, which speaks gRPC, through its public API alone. */
public class GrpcDriver extends Driver {
    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();

    public static void main(String[] args) throws IOException {
        new GrpcDriver().serve();
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) throws ClientException {
        return new Sender(config, checked);
    }

    @Override
    Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) throws ClientException {
        var kind = config.sql ? FilterExpressionType.SQL92 : FilterExpressionType.TAG;
        var filters = Map.of(config.topic, new FilterExpression(config.filter, kind));
        if (config.simple) {
            SimpleConsumer consumer = PROVIDER.newSimpleConsumerBuilder().setClientConfiguration(settings(config))
                    .setConsumerGroup(config.group).setSubscriptionExpressions(filters)
                    .setAwaitDuration(Duration.ofSeconds(2)).build();
            AtomicBoolean closing = new AtomicBoolean();
            var loop = CompletableFuture.runAsync(() -> {
                while (!closing.get()) {
                    receiveOnce(consumer, config.reject, received);
                }
            }, task -> new Thread(task).start());
            return () -> {
                closing.set(true);
                try {
                    loop.join(); // which reports a call that has failed
                } finally {
                    shut(consumer);
                }
            };
        }
        var consumer = PROVIDER.newPushConsumerBuilder().setClientConfiguration(settings(config))
                .setConsumerGroup(config.group).setSubscriptionExpressions(filters).setConsumptionThreadCount(4)
                .setMessageListener(message -> {
                    received.accept(delivery(message));
                    return config.reject ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
                }).build();
        return () -> shut(consumer);
    }

    private static void receiveOnce(SimpleConsumer consumer, boolean reject, Consumer<Wire.Delivery> received) {
        try {
            for (MessageView message : consumer.receive(16, Duration.ofMinutes(5))) {
                received.accept(delivery(message));
                if (reject) {
                    consumer.changeInvisibleDuration(message, Duration.ofSeconds(message.getDeliveryAttempt()));
                } else {
                    consumer.ack(message);
                }
            }
        } catch (ClientException thrown) {
            thrown.printStackTrace();
            throw new IllegalStateException(thrown);
        }
    }

    private static ClientConfiguration settings(Wire.Config config) {
        var settings = ClientConfiguration.newBuilder().setEndpoints(config.nameServer)
                .setRequestTimeout(Duration.ofSeconds(15));
        if (config.namespace != null) {
            settings.setNamespace(config.namespace);
        }
        if (config.accessKey != null) {
            settings.setCredentialProvider(new StaticSessionCredentialsProvider(config.accessKey, config.secretKey));
        }
        return settings.build();
    }

    private static void shut(Closeable client) {
        try {
            client.close();
        } catch (IOException thrown) {
            throw new UncheckedIOException(thrown);
        }
    }

    private static Message message(Wire.Message from, boolean transactional) {
        var message = PROVIDER.newMessageBuilder().setTopic(from.topic).setTag(from.tag).setKeys(from.key)
                .setBody(from.bytes());
        from.properties.forEach(message::addProperty);
        if (!from.shardingKey.isEmpty()) {
            message.setMessageGroup(from.shardingKey);
        }
        if (from.deliverAt != 0 && transactional) {
            message.addProperty("__STARTDELIVERTIME", Long.toString(from.deliverAt));
        } else if (from.deliverAt != 0) {
            message.setDeliveryTimestamp(from.deliverAt);
        }
        return message.build();
    }

    private static Wire.Delivery delivery(MessageView message) {
        Wire.Delivery delivery = new Wire.Delivery();
        delivery.id = message.getMessageId().toString();
        delivery.topic = message.getTopic();
        delivery.tag = message.getTag().orElse("");
        delivery.key = String.join(" ", message.getKeys());
        delivery.shardingKey = message.getMessageGroup().orElse("");
        delivery.properties.putAll(message.getProperties());
        byte[] body = new byte[message.getBody().remaining()];
        message.getBody().get(body);
        delivery.setBytes(body);
        delivery.deliverAt = message.getDeliveryTimestamp().orElse(0L);
        delivery.born = message.getBornTimestamp();
        delivery.retries = message.getDeliveryAttempt() - 1;
        return delivery;
    }

    static class Sender implements Producer {
        final org.apache.rocketmq.client.apis.producer.Producer producer;
        private final boolean transactional;

        Sender(Wire.Config config, Consumer<Wire.Delivery> checked) throws ClientException {
            transactional = config.transactional;
            var builder = PROVIDER.newProducerBuilder().setClientConfiguration(settings(config));
            if (transactional) {
                builder.setTransactionChecker(message -> {
                    checked.accept(delivery(message));
                    String answer = message.getProperties().get(Wire.ON_CHECK);
                    return TransactionResolution.valueOf(answer.equals("UNDECIDED") ? "UNKNOWN" : answer);
                });
            }
            producer = builder.build();
        }

        @Override
        public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) throws Exception {
            Message message = message(messages.get(0), transactional);
            switch (mode) {
                case SYNC:
                case ORDERED:
                    return receipt(producer.send(message));
                case ASYNC:
                    return receipt(producer.sendAsync(message).get());
                case COMMIT:
                case ROLLBACK:
                case UNDECIDED:
                    Transaction transaction = producer.beginTransaction();
                    SendReceipt sent = producer.send(message, transaction);
                    if (mode == Wire.Mode.COMMIT) {
                        transaction.commit();
                    } else if (mode == Wire.Mode.ROLLBACK) {
                        transaction.rollback();
                    }
                    return receipt(sent);
                default:
                    throw new UnsupportedOperationException("this producer cannot send " + mode);
            }
        }

        Wire.Receipt receipt(SendReceipt sent) {
            Wire.Receipt receipt = new Wire.Receipt();
            receipt.id = sent.getMessageId().toString();
            return receipt;
        }

        @Override
        public void close() {
            shut(producer);
        }
    }
}
