import com.aliyun.openservices.ons.api.Action;
import com.aliyun.openservices.ons.api.Consumer;
import com.aliyun.openservices.ons.api.Message;
import com.aliyun.openservices.ons.api.MessageSelector;
import com.aliyun.openservices.ons.api.ONSFactory;
import com.aliyun.openservices.ons.api.PropertyKeyConst;
import com.aliyun.openservices.ons.api.PropertyValueConst;
import com.aliyun.openservices.ons.api.order.OrderAction;
import com.aliyun.openservices.ons.api.order.OrderConsumer;
import com.aliyun.openservices.ons.api.order.OrderProducer;
import com.aliyun.openservices.ons.api.transaction.TransactionProducer;
import com.aliyun.openservices.ons.api.transaction.TransactionStatus;
import java.util.List;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** Uses what the drivers do not, on an ONS client with an instance id, and prints what happened. */
public class OnsFeatures {
    static int instances;
    static String nameServer;
    static OrderProducer producer;

    public static void main(String[] args) {
        int status = 0;
        try {
            nameServer = args[0];
            producer = ONSFactory.createOrderProducer(settings("GID_producer"));
            producer.start();
            WarmUp.with(() -> send("warm-up", "any", "first", "0"));
            broadcast();
            send("priced", "blue", "cheap", "5");
            send("priced", "red", "red", "5");
            send("priced", "blue", "dear", "500");
            send("priced", "green", "green", "5");
            System.out.println("tags: " + filtered("GID_tags", MessageSelector.byTag("red || green"), "green"));
            System.out.println("SQL: " + filtered("GID_sql", MessageSelector.bySql("price > 100"), "dear"));
            transaction();
        } catch (Throwable thrown) {
            thrown.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    static void broadcast() throws Exception {
        List<Set<String>> inboxes = List.of(new ConcurrentSkipListSet<>(), new ConcurrentSkipListSet<>());
        for (Set<String> inbox : inboxes) {
            Properties settings = settings("GID_broadcast");
            settings.setProperty(PropertyKeyConst.MessageModel, PropertyValueConst.BROADCASTING);
            Consumer consumer = ONSFactory.createConsumer(settings);
            consumer.subscribe("news", "*", (message, context) -> {
                inbox.add(new String(message.getBody()));
                return Action.CommitMessage;
            });
            consumer.start();
        }
        // Each starts from the end, at a time of its own.
        await(() -> {
            send("news", "any", "all", "0");
            return inboxes.stream().noneMatch(Set::isEmpty);
        });
        System.out.println("broadcast: " + inboxes.get(0) + " and " + inboxes.get(1));
    }

    /** Consumes in order, so that all before the last message has been seen. */
    static Set<String> filtered(String group, MessageSelector selector, String last) throws Exception {
        Set<String> bodies = new ConcurrentSkipListSet<>();
        OrderConsumer consumer = ONSFactory.createOrderedConsumer(settings(group));
        consumer.subscribe("priced", selector, (message, context) -> {
            bodies.add(new String(message.getBody()));
            return OrderAction.Success;
        });
        consumer.start();
        await(() -> bodies.contains(last));
        return bodies;
    }

    static void transaction() throws Exception {
        CompletableFuture<String> executed = new CompletableFuture<>();
        CompletableFuture<String> checked = new CompletableFuture<>();
        TransactionProducer transactional = ONSFactory.createTransactionProducer(settings("GID_transactions"), message -> {
            checked.complete(message.getMsgID());
            return TransactionStatus.CommitTransaction;
        });
        transactional.start();
        String id = transactional.send(new Message("payments", "any", "x".getBytes()), (message, unused) -> {
            executed.complete(message.getMsgID());
            return TransactionStatus.Unknow;
        }, null).getMessageId();
        System.out.println("transaction ids: the executor's " + verdict(id, executed) + ", the checker's " + verdict(id, checked));
    }

    static String verdict(String id, CompletableFuture<String> seen) throws Exception {
        String other = seen.get(90, TimeUnit.SECONDS);
        return id.equals(other) ? "matches" : "is " + other;
    }

    static Properties settings(String group) {
        Properties settings = new Properties();
        // Without this entry the library asks Aliyun where its name servers are.
        settings.setProperty(PropertyKeyConst.NAMESRV_ADDR, nameServer);
        settings.setProperty(PropertyKeyConst.INSTANCE_ID, "MQ_INST_1_example");
        settings.setProperty(PropertyKeyConst.GROUP_ID, group);
        settings.setProperty(PropertyKeyConst.InstanceName, "instance-" + ++instances);
        settings.setProperty(PropertyKeyConst.SendMsgTimeoutMillis, "15000");
        settings.setProperty(PropertyKeyConst.AccessKey, "exampleKey");
        settings.setProperty(PropertyKeyConst.SecretKey, "exampleSecret");
        return settings;
    }

    static void send(String topic, String tag, String body, String price) {
        Message message = new Message(topic, tag, body.getBytes());
        message.putUserProperties("price", price);
        producer.send(message, "one queue");
    }

    static void await(BooleanSupplier done) throws InterruptedException {
        for (long deadline = System.nanoTime() + 90_000_000_000L; !done.getAsBoolean(); Thread.sleep(50)) {
            if (System.nanoTime() > deadline) {
                throw new IllegalStateException("still waiting after 90 s");
            }
        }
    }
}
