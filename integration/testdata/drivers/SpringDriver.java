// Compiled against spring-2.3.6.
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.autoconfigure.RocketMQAutoConfiguration;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQPushConsumerLifecycleListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.RocketMQHeaders;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.boot.Banner;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** Drives rocketmq-spring-boot-starter by its properties, its template and its annotations. */
public final class SpringDriver extends Driver {
    private static final long TIMEOUT = 15_000;

    public static void main(String[] args) throws IOException {
        new SpringDriver().serve();
    }

    @Override
    Producer produce(String instance, Wire.Config config, Consumer<Wire.Delivery> checked) {
        Properties settings = settings("rocketmq.producer.", instance, config);
        settings.setProperty("rocketmq.producer.send-message-timeout", Long.toString(TIMEOUT));
        return new Template(boot(settings, context -> {
            if (config.transactional) {
                context.registerBean(Transactions.class, () -> new Transactions(checked));
                context.getBeanFactory().addBeanPostProcessor(new FrequentHeartbeats());
            }
        }));
    }

    @Override
    Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
        Properties settings = settings("app.", instance, config);
        settings.setProperty("app.topic", config.topic);
        return boot(settings, context -> {
            if (config.orderly) {
                context.registerBean(Orderly.class, () -> new Orderly(instance, config, received));
            } else {
                context.registerBean(Concurrent.class, () -> new Concurrent(instance, config, received));
            }
        })::close;
    }

    private static Properties settings(String prefix, String instance, Wire.Config config) {
        Properties settings = new Properties();
        settings.setProperty("logging.level.root", "warn");
        // Without an address the library asks a built-in outside host for one.
        settings.setProperty("rocketmq.name-server", Objects.requireNonNull(config.nameServer));
        settings.setProperty(prefix + "group", config.group);
        settings.setProperty(prefix + "instance-name", instance);
        settings.setProperty(prefix + "namespace", Objects.requireNonNullElse(config.namespace, ""));
        settings.setProperty(prefix + "access-key", Objects.requireNonNullElse(config.accessKey, ""));
        settings.setProperty(prefix + "secret-key", Objects.requireNonNullElse(config.secretKey, ""));
        settings.setProperty(prefix + "tls-enable", System.getProperty("tls.enable", "false"));
        return settings;
    }

    /** Applications start one at a time, as they set up the JVM's one logging system. */
    private static synchronized ConfigurableApplicationContext boot(Properties settings, Consumer<GenericApplicationContext> beans) {
        return new SpringApplicationBuilder(RocketMQAutoConfiguration.class)
                .bannerMode(Banner.Mode.OFF)
                .registerShutdownHook(false)
                .properties(settings)
                .initializers(context -> beans.accept((GenericApplicationContext) context))
                .run();
    }

    private static final class Template implements Producer {
        private final ConfigurableApplicationContext context;
        private final RocketMQTemplate template;

        Template(ConfigurableApplicationContext context) {
            this.context = context;
            template = context.getBean(RocketMQTemplate.class);
        }

        @Override
        public Wire.Receipt send(Wire.Mode mode, List<Wire.Message> messages) throws Exception {
            Wire.Message first = messages.get(0);
            String to = first.topic + ":" + first.tag;
            switch (mode) {
                case SYNC:
                    return ApacheDriver.receipt(sendSync(to, first));
                case ASYNC:
                    CompletableFuture<SendResult> result = new CompletableFuture<>();
                    template.asyncSend(to, message(first), ApacheDriver.completing(result));
                    return ApacheDriver.receipt(result.get());
                case ONE_WAY:
                    template.sendOneWay(to, message(first));
                    return new Wire.Receipt();
                case BATCH:
                    List<Message<byte[]>> batch = messages.stream().map(Template::message).collect(Collectors.toList());
                    return ApacheDriver.receipt(template.syncSend(to, batch));
                case ORDERED:
                    return ApacheDriver.receipt(template.syncSendOrderly(to, message(first), first.shardingKey));
                default:
                    return ApacheDriver.receipt(template.sendMessageInTransaction(to, message(first), mode));
            }
        }

        /** The starter drops TIMER_ headers, and has a call for each. */
        private SendResult sendSync(String to, Wire.Message from) {
            String value;
            if ((value = from.properties.get("TIMER_DELAY_SEC")) != null) {
                return template.syncSendDelayTimeSeconds(to, message(from), Long.parseLong(value));
            }
            if ((value = from.properties.get("TIMER_DELAY_MS")) != null) {
                return template.syncSendDelayTimeMills(to, message(from), Long.parseLong(value));
            }
            if ((value = from.properties.get("TIMER_DELIVER_MS")) != null) {
                return template.syncSendDeliverTimeMills(to, message(from), Long.parseLong(value));
            }
            return template.syncSend(to, message(from), TIMEOUT, from.level);
        }

        private static Message<byte[]> message(Wire.Message from) {
            return MessageBuilder.withPayload(from.bytes())
                    .copyHeaders(from.properties)
                    .setHeader(RocketMQHeaders.KEYS, from.key)
                    .setHeader("__STARTDELIVERTIME", from.deliverAt == 0 ? null : from.deliverAt)
                    .build();
        }

        @Override
        public void close() {
            context.close();
        }
    }

    /** A broker checks back only with producers whose heartbeat it has seen. */
    private static final class FrequentHeartbeats implements BeanPostProcessor {
        @Override
        public Object postProcessAfterInitialization(Object bean, String name) {
            if (bean instanceof DefaultMQProducer) {
                ((DefaultMQProducer) bean).setHeartbeatBrokerInterval(1_000);
            }
            return bean;
        }
    }

    @RocketMQTransactionListener
    static final class Transactions implements RocketMQLocalTransactionListener {
        private final Consumer<Wire.Delivery> checked;

        Transactions(Consumer<Wire.Delivery> checked) {
            this.checked = checked;
        }

        @Override
        public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object mode) {
            return state((Wire.Mode) mode);
        }

        @Override
        public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
            Wire.Delivery delivery = new Wire.Delivery();
            delivery.key = message.getHeaders().get(RocketMQHeaders.PREFIX + RocketMQHeaders.KEYS, String.class);
            checked.accept(delivery);
            return state(Wire.Mode.valueOf(message.getHeaders().get(Wire.ON_CHECK, String.class)));
        }

        private static RocketMQLocalTransactionState state(Wire.Mode mode) {
            switch (mode) {
                case COMMIT:
                    return RocketMQLocalTransactionState.COMMIT;
                case ROLLBACK:
                    return RocketMQLocalTransactionState.ROLLBACK;
                default:
                    return RocketMQLocalTransactionState.UNKNOWN;
            }
        }
    }

    abstract static class Listener implements RocketMQListener<MessageExt>, RocketMQPushConsumerLifecycleListener {
        private final String instance;
        private final Wire.Config config;
        private final Consumer<Wire.Delivery> received;

        Listener(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
            this.instance = instance;
            this.config = config;
            this.received = received;
        }

        /** Sets what the annotation takes only as constants. */
        @Override
        public void prepareStart(DefaultMQPushConsumer consumer) {
            consumer.setInstanceName(instance);
            if (config.maxRetries > 0) {
                consumer.setMaxReconsumeTimes(config.maxRetries);
            }
        }

        @Override
        public void onMessage(MessageExt message) {
            received.accept(ApacheDriver.delivery(message));
            if (config.reject) {
                throw new IllegalStateException("rejected, as asked");
            }
        }
    }

    @RocketMQMessageListener(topic = "${app.topic}", consumerGroup = "${app.group}", namespace = "${app.namespace}",
            accessKey = "${app.access-key}", secretKey = "${app.secret-key}", tlsEnable = "${app.tls-enable}",
            consumeThreadNumber = 4)
    static final class Concurrent extends Listener {
        Concurrent(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
            super(instance, config, received);
        }
    }

    @RocketMQMessageListener(topic = "${app.topic}", consumerGroup = "${app.group}", namespace = "${app.namespace}",
            accessKey = "${app.access-key}", secretKey = "${app.secret-key}", tlsEnable = "${app.tls-enable}",
            consumeThreadNumber = 4, consumeMode = ConsumeMode.ORDERLY)
    static final class Orderly extends Listener {
        Orderly(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
            super(instance, config, received);
        }
    }
}
