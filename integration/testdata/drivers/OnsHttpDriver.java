// Compiled against ons-http-java-1.0.3.2.
import com.aliyun.mq.http.MQClient;
import com.aliyun.mq.http.MQConsumer;
import com.aliyun.mq.http.MQTransProducer;
import com.aliyun.mq.http.common.AckMessageException;
import com.aliyun.mq.http.common.ServiceException;
import com.aliyun.mq.http.model.Message;
import com.aliyun.mq.http.model.TopicMessage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/**
 * Drives Aliyun's HTTP SDK through its public API alone. The drivers for Python and Node do the same.
 *
 * <p>A consumer takes the tags "unpaid" and "paid". With a message's handle it acknowledges the one in
 * its property "alsoAck", and reports those that were refused in the property "refused". A producer polls
 * for the halves of each topic that it has sent one to. A poll ends for good at an error that it does not expect.
 */
public final class OnsHttpDriver extends Driver {
    public static void main(String[] args) throws IOException, GeneralSecurityException {
        trust(Path.of(System.getProperty("authority")));
        new OnsHttpDriver().serve();
    }

    /** The library verifies servers by the JVM's trust store. */
    private static void trust(Path authority) throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        Path file = Files.createTempFile("trusted", ".jks");
        try (var in = Files.newInputStream(authority); var out = Files.newOutputStream(file)) {
            store.setCertificateEntry("authority", CertificateFactory.getInstance("X.509").generateCertificate(in));
            store.store(out, new char[0]);
        }
        System.setProperty("javax.net.ssl.trustStore", file.toString());
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) {
        return new Publisher(config, checked);
    }

    @Override
    Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
        Session session = new Session(config);
        MQConsumer consumer =
                session.client.getConsumer(config.namespace, config.topic, config.group, "unpaid || paid");
        session.keepPolling(config.orderly ? consumer::consumeMessageOrderly : consumer::consumeMessage, message -> {
            Wire.Delivery shown = delivery(config.topic, message);
            if (!config.reject) {
                shown.properties.put("refused", acknowledge(consumer, message));
            }
            received.accept(shown);
        });
        return session;
    }

    private static String acknowledge(MQConsumer consumer, Message message) {
        List<String> handles = new ArrayList<>(List.of(message.getReceiptHandle()));
        if (message.getProperties().containsKey("alsoAck")) {
            handles.add(message.getProperties().get("alsoAck"));
        }
        try {
            consumer.ackMessage(handles);
            return "";
        } catch (AckMessageException refused) {
            return refused.getErrorMessages().entrySet().stream()
                    .map(error -> error.getKey() + " " + error.getValue().getErrorCode())
                    .collect(Collectors.joining(" "));
        }
    }

    private static Wire.Delivery delivery(String topic, Message message) {
        Wire.Delivery delivery = new Wire.Delivery();
        delivery.id = message.getMessageId();
        delivery.topic = topic;
        delivery.tag = message.getMessageTag();
        delivery.key = message.getMessageKey().strip();
        delivery.properties.putAll(message.getProperties());
        delivery.setBytes(message.getMessageBodyBytes());
        delivery.deliverAt = message.getStartDeliverTime();
        delivery.shardingKey = message.getShardingKey();
        delivery.retries = message.getConsumedTimes() - 1;
        delivery.born = message.getPublishTime();
        return delivery;
    }

    private static class Session implements Client {
        final Wire.Config config;
        final MQClient client;
        private volatile boolean closed;

        Session(Wire.Config config) {
            this.config = config;
            client = new MQClient(
                    System.getProperty("scheme", "http") + "://" + config.nameServer,
                    Objects.requireNonNullElse(config.accessKey, "exampleKey"),
                    Objects.requireNonNullElse(config.secretKey, "exampleSecret"));
        }

        void keepPolling(BiFunction<Integer, Integer, List<Message>> poll, Consumer<Message> handle) {
            new Thread(() -> {
                while (!closed) {
                    try {
                        // The library has null for no message.
                        Objects.requireNonNullElse(poll.apply(16, 1), List.<Message>of()).forEach(handle);
                    } catch (AckMessageException late) {
                        late.printStackTrace();
                    } catch (RuntimeException thrown) {
                        if (!closed) {
                            pauseOrThrow(thrown);
                        }
                    }
                }
            }).start();
        }

        private static void pauseOrThrow(RuntimeException thrown) {
            String code = thrown instanceof ServiceException ? ((ServiceException) thrown).getErrorCode() : "";
            if (!"InternalError".equals(code)) {
                throw thrown;
            }
            thrown.printStackTrace();
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(200));
        }

        @Override
        public void close() {
            closed = true;
            client.close();
        }
    }

    private static final class Publisher extends Session implements Producer {
        private final Consumer<Wire.Delivery> checked;
        private final Set<String> checkedTopics = new HashSet<>();

        Publisher(Wire.Config config, Consumer<Wire.Delivery> checked) {
            super(config);
            this.checked = checked;
        }

        @Override
        public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) {
            String topic = messages.get(0).topic;
            TopicMessage message = message(messages.get(0));
            Wire.Receipt receipt = new Wire.Receipt();
            if (!config.transactional) {
                receipt.id = client.getProducer(config.namespace, topic).publishMessage(message).getMessageId();
                return receipt;
            }
            MQTransProducer producer = client.getTransProducer(config.namespace, topic, config.group);
            if (checkedTopics.add(topic)) {
                keepPolling(producer::consumeHalfMessage, half -> {
                    checked.accept(delivery(topic, half));
                    Wire.Mode answer = Wire.Mode.valueOf(half.getProperties().get(Wire.ON_CHECK));
                    decide(producer, answer, half.getReceiptHandle());
                });
            }
            message.setTransCheckImmunityTime(mode == Wire.Mode.UNDECIDED ? 10 : 300);
            TopicMessage half = producer.publishMessage(message);
            decide(producer, mode, half.getReceiptHandle());
            receipt.id = half.getMessageId();
            return receipt;
        }

        private static TopicMessage message(Wire.Message from) {
            TopicMessage message = new TopicMessage(from.bytes(), from.tag);
            message.setProperties(new HashMap<>(from.properties));
            message.setMessageKey(from.key);
            if (from.deliverAt != 0) {
                message.setStartDeliverTime(from.deliverAt);
            }
            if (!from.shardingKey.isEmpty()) {
                message.setShardingKey(from.shardingKey);
            }
            return message;
        }

        private static void decide(MQTransProducer producer, Wire.Mode mode, String handle) {
            if (mode == Wire.Mode.COMMIT) {
                producer.commit(handle);
            } else if (mode == Wire.Mode.ROLLBACK) {
                producer.rollback(handle);
            }
        }
    }
}
