import com.aliyun.openservices.ons.api.Message;
import com.aliyun.openservices.ons.api.ONSFactory;
import com.aliyun.openservices.ons.api.Producer;
import com.aliyun.openservices.ons.api.PropertyKeyConst;
import com.aliyun.openservices.ons.api.PullConsumer;
import com.aliyun.openservices.ons.api.TopicPartition;
import java.util.Properties;
import java.util.Set;
import java.util.TreeSet;

/** Reads a topic with the PullConsumer of ons-client 1.8.8, which needs request 361. */
public class OnsPull {
    public static void main(String[] args) {
        int status = 0;
        try {
            run(args[0]);
        } catch (Throwable thrown) {
            thrown.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    static void run(String nameServer) throws InterruptedException {
        Properties settings = new Properties();
        // Without this entry the library asks Aliyun where its name servers are.
        settings.setProperty(PropertyKeyConst.NAMESRV_ADDR, nameServer);
        settings.setProperty(PropertyKeyConst.GROUP_ID, "GID_pull");
        settings.setProperty(PropertyKeyConst.SendMsgTimeoutMillis, "15000");
        settings.setProperty(PropertyKeyConst.AccessKey, "exampleKey");
        settings.setProperty(PropertyKeyConst.SecretKey, "exampleSecret");

        Producer producer = ONSFactory.createProducer(settings);
        producer.start();
        WarmUp.with(() -> producer.send(new Message("warm-up", "any", "first".getBytes())));
        for (int i = 0; i < 3; i++) {
            producer.send(new Message("pulled", "any", Integer.toString(i).getBytes()));
        }

        PullConsumer consumer = ONSFactory.createPullConsumer(settings);
        consumer.start();
        Set<TopicPartition> partitions = consumer.topicPartitions("pulled");
        consumer.assign(partitions);
        Set<String> bodies = new TreeSet<>();
        long committed = 0;
        for (long deadline = System.nanoTime() + 90_000_000_000L; committed < 3 && System.nanoTime() < deadline; ) {
            consumer.poll(100).forEach(message -> bodies.add(new String(message.getBody())));
            consumer.commitSync();
            committed = partitions.stream().mapToLong(partition -> Math.max(consumer.committed(partition), 0)).sum();
        }
        System.out.println("pull: " + bodies + ", committed " + committed);
    }
}
