import com.aliyun.openservices.ons.api.Action;
import com.aliyun.openservices.ons.api.Message;
import com.aliyun.openservices.ons.api.MessageSelector;
import com.aliyun.openservices.ons.api.ONSFactory;
import com.aliyun.openservices.ons.api.OnExceptionContext;
import com.aliyun.openservices.ons.api.PropertyKeyConst;
import com.aliyun.openservices.ons.api.PropertyValueConst;
import com.aliyun.openservices.ons.api.SendCallback;
import com.aliyun.openservices.ons.api.SendResult;
import com.aliyun.openservices.ons.api.order.OrderAction;
import com.aliyun.openservices.ons.api.order.OrderConsumer;
import com.aliyun.openservices.ons.api.order.OrderProducer;
import com.aliyun.openservices.ons.api.transaction.TransactionProducer;
import com.aliyun.openservices.ons.api.transaction.TransactionStatus;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** Drives ons-client through its public API alone. */
public class OnsDriver extends Driver {
    public static void main(String[] args) throws IOException {
        new OnsDriver().serve();
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) {
        return config.transactional ? new Transactional(instance, config, checked) : new Plain(instance, config);
    }

    @Override
    Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
        Properties settings = settings(instance, config);
        settings.setProperty(PropertyKeyConst.ConsumeThreadNums, "4");
        if (config.maxRetries > 0) {
            settings.setProperty(PropertyKeyConst.MaxReconsumeTimes, Integer.toString(config.maxRetries));
        }
        if (config.broadcast) {
            settings.setProperty(PropertyKeyConst.MessageModel, PropertyValueConst.BROADCASTING);
        }
        var selector = config.sql ? MessageSelector.bySql(config.filter) : MessageSelector.byTag(config.filter);
        if (config.orderly) {
            OrderConsumer consumer = ONSFactory.createOrderedConsumer(settings);
            consumer.subscribe(config.topic, selector, (message, context) -> {
                received.accept(delivery(message));
                return config.reject ? OrderAction.Suspend : OrderAction.Success;
            });
            consumer.start();
            return consumer::shutdown;
        }
        var consumer = ONSFactory.createConsumer(settings);
        consumer.subscribe(config.topic, selector, (message, context) -> {
            received.accept(delivery(message));
            return config.reject ? Action.ReconsumeLater : Action.CommitMessage;
        });
        consumer.start();
        return consumer::shutdown;
    }

    static Properties settings(String instance, Wire.Config config) {
        Properties settings = new Properties();
        // Without one of these two the library asks Aliyun where its name servers are.
        if (config.addressURL != null) {
            settings.setProperty(PropertyKeyConst.ONSAddr, config.addressURL);
        } else {
            settings.setProperty(PropertyKeyConst.NAMESRV_ADDR, Objects.requireNonNull(config.nameServer));
        }
        if (config.namespace != null) {
            settings.setProperty(PropertyKeyConst.INSTANCE_ID, config.namespace);
        }
        settings.setProperty(PropertyKeyConst.GROUP_ID, config.group);
        settings.setProperty(PropertyKeyConst.InstanceName, instance);
        if (!config.ownTimeout) {
            settings.setProperty(PropertyKeyConst.SendMsgTimeoutMillis, "15000");
        }
        // It does not start without keys, though an open broker ignores them.
        settings.setProperty(PropertyKeyConst.AccessKey, Objects.requireNonNullElse(config.accessKey, "exampleKey"));
        settings.setProperty(PropertyKeyConst.SecretKey, Objects.requireNonNullElse(config.secretKey, "exampleSecret"));
        // The trace producer is one per JVM, and would outlive the server that it was started for.
        settings.setProperty(PropertyKeyConst.MsgTraceSwitch, "false");
        return settings;
    }

    private static Message message(Wire.Message from) {
        Message message = new Message(from.topic, from.tag, from.key, from.bytes());
        from.properties.forEach(message::putUserProperties);
        if (from.deliverAt != 0) {
            message.setStartDeliverTime(from.deliverAt);
        }
        return message;
    }

    static Wire.Delivery delivery(Message message) {
        Wire.Delivery delivery = new Wire.Delivery();
        delivery.id = message.getMsgID();
        delivery.topic = message.getTopic();
        delivery.tag = message.getTag();
        delivery.key = message.getKey();
        delivery.setBytes(message.getBody());
        delivery.deliverAt = message.getStartDeliverTime();
        delivery.born = message.getBornTimestamp();
        delivery.retries = message.getReconsumeTimes();
        if (message.getUserProperties() != null) {
            message.getUserProperties().forEach((k, v) -> delivery.properties.put(k.toString(), v.toString()));
        }
        return delivery;
    }

    private static Wire.Receipt receipt(SendResult result) {
        Wire.Receipt receipt = new Wire.Receipt();
        receipt.id = result.getMessageId();
        return receipt;
    }

    private static final class Plain implements Producer {
        private final String instance;
        private final Wire.Config config;
        private final com.aliyun.openservices.ons.api.Producer producer;
        private OrderProducer ordered;

        Plain(String instance, Wire.Config config) {
            this.instance = instance;
            this.config = config;
            producer = ONSFactory.createProducer(settings(instance, config));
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
                case ORDERED:
                    if (ordered == null) {
                        ordered = ONSFactory.createOrderProducer(settings(instance + "-ordered", config));
                        ordered.start();
                    }
                    return receipt(ordered.send(message, messages.get(0).shardingKey));
                default:
                    throw new UnsupportedOperationException("this producer cannot send " + mode);
            }
        }

        private CompletableFuture<SendResult> sendAsync(Message message) {
            CompletableFuture<SendResult> result = new CompletableFuture<>();
            producer.sendAsync(message, new SendCallback() {
                @Override
                public void onSuccess(SendResult sent) {
                    result.complete(sent);
                }

                @Override
                public void onException(OnExceptionContext context) {
                    result.completeExceptionally(context.getException());
                }
            });
            return result;
        }

        @Override
        public void close() {
            producer.shutdown();
            if (ordered != null) {
                ordered.shutdown();
            }
        }
    }

    private static final class Transactional implements Producer {
        private final TransactionProducer producer;

        Transactional(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) {
            producer = ONSFactory.createTransactionProducer(settings(instance, config), message -> {
                checked.accept(delivery(message));
                return status(Wire.Mode.valueOf(message.getUserProperties(Wire.ON_CHECK)));
            });
            producer.start();
        }

        @Override
        public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) {
            boolean[] executed = {false};
            Wire.Receipt receipt = new Wire.Receipt();
            try {
                receipt.id = producer.send(message(messages.get(0)), (message, arg) -> {
                    executed[0] = true;
                    receipt.executedId = message.getMsgID();
                    return status(mode);
                }, null).getMessageId();
                return receipt;
            } catch (RuntimeException thrown) {
                // The library reports the application's own rollback by throwing.
                if (mode == Wire.Mode.ROLLBACK && executed[0]) {
                    return receipt;
                }
                throw thrown;
            }
        }

        private static TransactionStatus status(Wire.Mode mode) {
            switch (mode) {
                case COMMIT:
                    return TransactionStatus.CommitTransaction;
                case ROLLBACK:
                    return TransactionStatus.RollbackTransaction;
                default:
                    return TransactionStatus.Unknow;
            }
        }

        @Override
        public void close() {
            producer.shutdown();
        }
    }
}
