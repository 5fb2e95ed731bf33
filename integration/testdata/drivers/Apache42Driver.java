// Compiled against apache-4.2.0.
import java.io.IOException;
import java.util.List;
import java.util.function.Consumer;
import org.apache.rocketmq.client.producer.TransactionMQProducer;

/** Drives Apache's client 4.2.0, whose transactions have an API that later releases replaced. */
public final class Apache42Driver extends ApacheDriver {
    public static void main(String[] args) throws IOException {
        new Apache42Driver().serve();
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) throws Exception {
        if (!config.transactional) {
            return super.produce(instance, config, checked);
        }
        TransactionMQProducer producer = new TransactionMQProducer(config.group);
        configure(producer, instance, config);
        producer.setSendMsgTimeout(15_000);
        // A broker checks back only with producers whose heartbeat it has seen.
        producer.setHeartbeatBrokerInterval(1_000);
        producer.setTransactionCheckListener(message -> {
            checked.accept(delivery(message));
            return state(Wire.Mode.valueOf(message.getUserProperty(Wire.ON_CHECK)));
        });
        producer.start();
        return new Producer() {
            @Override
            public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) throws Exception {
                return receipt(producer.sendMessageInTransaction(message(messages.get(0)), (message, arg) -> state(mode), null));
            }

            @Override
            public void close() {
                producer.shutdown();
            }
        };
    }
}
