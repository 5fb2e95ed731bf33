/** The first send of a program. */
public class WarmUp {
    /** On a busy machine, loading classes can use up the 3 s that the first request is given. */
    public static void with(Runnable send) {
        for (int tries = 1; ; tries++) {
            try {
                send.run();
                return;
            } catch (RuntimeException thrown) {
                if (tries == 4) {
                    throw thrown;
                }
            }
        }
    }
}
