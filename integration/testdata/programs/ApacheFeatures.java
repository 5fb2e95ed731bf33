import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** Uses what the drivers do not, on Apache's 4.9 and 5 clients, and prints what happened. */
public class ApacheFeatures {
    interface Listener {
        void on(MessageExt message) throws Exception;
    }

    static final AtomicInteger instances = new AtomicInteger();
    static String nameServer;
    static DefaultMQProducer producer;

    public static void main(String[] args) {
        int status = 0;
        try {
            nameServer = args[0];
            producer = started(new DefaultMQProducer("GID_producer"));
            WarmUp.with(() -> send("warm-up", "", "first", "0"));
            litePull();
            broadcast();
            filters();
            request();
            trace();
        } catch (Throwable thrown) {
            thrown.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    static void litePull() throws Exception {
        MessageQueue queue = null;
        for (int i = 0; i < 3; i++) {
            queue = send("pulled", "", Integer.toString(i), "0");
        }
        DefaultLitePullConsumer consumer = configured(new DefaultLitePullConsumer("GID_pull"));
        consumer.setAutoCommit(false);
        consumer.start();
        consumer.assign(List.of(queue));
        Set<String> bodies = new TreeSet<>();
        await(() -> {
            consumer.poll(100).forEach(message -> bodies.add(text(message)));
            return bodies.contains("2");
        });
        System.out.println("lite pull: " + bodies);
    }

    static void broadcast() throws Exception {
        List<Set<String>> inboxes = List.of(new ConcurrentSkipListSet<>(), new ConcurrentSkipListSet<>());
        for (Set<String> inbox : inboxes) {
            DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("GID_broadcast");
            // The enum is in another package from 5.0 on.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
            consumer.subscribe("news", "*");
            listen(consumer, message -> inbox.add(text(message)));
        }
        // Each starts from the end, at a time of its own.
        await(() -> {
            send("news", "", "all", "0");
            return inboxes.stream().noneMatch(Set::isEmpty);
        });
        System.out.println("broadcast: " + inboxes.get(0) + " and " + inboxes.get(1));
    }

    static void filters() throws Exception {
        send("priced", "blue", "cheap", "5");
        send("priced", "red", "red", "5");
        send("priced", "blue", "dear", "500");
        send("priced", "green", "green", "5");
        System.out.println("tags: " + filtered("GID_tags", MessageSelector.byTag("red || green"), "green"));
        System.out.println("SQL: " + filtered("GID_sql", MessageSelector.bySql("TAGS = 'blue' AND price > 100"), "dear"));
        try {
            filtered("GID_wrong", MessageSelector.bySql("price >"), "nothing");
        } catch (MQClientException refused) {
            System.out.println("wrong SQL: refused with " + refused.getResponseCode());
        }
    }

    /** Consumes in order, so that all before the last message has been seen. */
    static Set<String> filtered(String group, MessageSelector selector, String last) throws Exception {
        Set<String> bodies = new ConcurrentSkipListSet<>();
        DefaultMQPushConsumer consumer = configured(new DefaultMQPushConsumer(group));
        consumer.subscribe("priced", selector);
        consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
            messages.forEach(message -> bodies.add(text(message)));
            return ConsumeOrderlyStatus.SUCCESS;
        });
        consumer.start();
        await(() -> bodies.contains(last));
        return bodies;
    }

    static void request() throws Exception {
        DefaultMQPushConsumer responder = new DefaultMQPushConsumer("GID_responder");
        responder.subscribe("questions", "*");
        listen(responder, message -> producer.send(MessageUtil.createReplyMessage(message, bytes("re: " + text(message)))));
        DefaultMQProducer requester = started(new DefaultMQProducer("GID_requester"));
        System.out.println("request: " + text(requester.request(new Message("questions", bytes("ping")), 60_000)));
    }

    static void trace() throws Exception {
        Set<String> kinds = new ConcurrentSkipListSet<>();
        DefaultMQPushConsumer reader = new DefaultMQPushConsumer("GID_trace_reader");
        reader.subscribe("RMQ_SYS_TRACE_TOPIC", "*");
        listen(reader, message -> {
            for (String item : text(message).split("\2")) {
                kinds.add(item.substring(0, item.indexOf('\1')));
            }
        });
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer("GID_traced", true, null);
        consumer.subscribe("traced", "*");
        listen(consumer, message -> {});
        started(new DefaultMQProducer("GID_tracing", true, null)).send(new Message("traced", bytes("x")));
        await(() -> kinds.size() >= 3);
        System.out.println("trace: " + kinds);
    }

    static <C extends ClientConfig> C configured(C client) {
        // Without an address the library asks a built-in outside host for one.
        client.setNamesrvAddr(nameServer);
        client.setInstanceName("instance-" + instances.incrementAndGet());
        return client;
    }

    static DefaultMQProducer started(DefaultMQProducer producer) throws Exception {
        configured(producer).setSendMsgTimeout(15_000);
        producer.start();
        return producer;
    }

    static void listen(DefaultMQPushConsumer consumer, Listener listener) throws Exception {
        configured(consumer).registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            try {
                listener.on(messages.get(0));
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            } catch (Exception thrown) {
                thrown.printStackTrace();
                return ConsumeConcurrentlyStatus.RECONSUME_LATER;
            }
        });
        consumer.start();
    }

    /** Sends to the topic's first queue, and returns that. */
    static MessageQueue send(String topic, String tag, String body, String price) {
        Message message = new Message(topic, tag, bytes(body));
        message.putUserProperty("price", price);
        try {
            return producer.send(message, (queues, unused, none) -> queues.get(0), null).getMessageQueue();
        } catch (Exception thrown) {
            throw new IllegalStateException(thrown);
        }
    }

    static void await(BooleanSupplier done) throws InterruptedException {
        for (long deadline = System.nanoTime() + 90_000_000_000L; !done.getAsBoolean(); Thread.sleep(50)) {
            if (System.nanoTime() > deadline) {
                throw new IllegalStateException("still waiting after 90 s");
            }
        }
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static String text(Message message) {
        return new String(message.getBody(), StandardCharsets.UTF_8);
    }
}
