// Compiled against ons-1.8.8.8.
import com.aliyun.openservices.ons.api.ONSFactory;
import com.aliyun.openservices.ons.api.PullConsumer;
import java.io.IOException;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Adds the PullConsumer of ons-client 1.8.8, which other releases lack. */
public final class OnsPullDriver extends OnsDriver {
    public static void main(String[] args) throws IOException {
        new OnsPullDriver().serve();
    }

    @Override
    Client consume(String instance, Wire.Config config, Consumer<Wire.Delivery> received) {
        if (!config.pull) {
            return super.consume(instance, config, received);
        }
        PullConsumer consumer = ONSFactory.createPullConsumer(settings(instance, config));
        consumer.start();
        consumer.assign(consumer.topicPartitions(config.topic));
        ScheduledExecutorService poller = Executors.newSingleThreadScheduledExecutor();
        poller.scheduleWithFixedDelay(() -> consumer.poll(100).forEach(message -> received.accept(delivery(message))),
                0, 1, TimeUnit.MILLISECONDS);
        return () -> {
            poller.shutdown();
            consumer.shutdown();
        };
    }
}
