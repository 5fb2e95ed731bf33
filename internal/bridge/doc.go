// Package bridge moves topics, and the groups that consume them, from one cluster to another.
//
// Each source queue is a lane, which is copied in order to one target queue, its sink.
// Every copy says where its original lies, so the target itself is the map from source
// offsets to target offsets. The checkpoint is a small index into that map, and may be
// out of date without harm: that is why [Cutover] and [Verify] can read it while [Run]
// is writing it, and why a bridge that was killed finds what it had already sent.
//
// The steps are [Plan], [Run], [Cutover] and [Finish]. [Verify] and [Timers] can be used at any time.
//
// # Copies
//
// Source queue i goes to target queue i mod n, with one request in flight. A copy keeps the body as it is stored,
// the flag, the born time, the reconsume count, UNIQ_KEY, the tag, keys and user properties. Its born host, store
// time and offsets are the target's.
//
//   - It loses DELAY, TIMER_*, TRAN_MSG and WAIT, and the source's own POP_CK, __CRC32# and
//     INNER_MULTI_QUEUE_OFFSET.
//   - The topic in RETRY_TOPIC and REAL_TOPIC is renamed as the topic is.
//   - A __STARTDELIVERTIME that is still ahead, or is no number, becomes TMINUS_WAS_DUE, because the source has
//     delivered the message. In a copy that is sent singly, so does one of the last hour. Otherwise a tminus with a
//     slow clock would hold it again.
//   - It gains TMINUS_VIA. If it had no UNIQ_KEY, it gets the original's offset id.
//
// Copies go in batches, unless the target might store a batch differently. A batch has one born time, so each copy
// has its own in TMINUS_BORN. A source queue is read only from its master.
//
// # Failures
//
//   - A queue that is stalled is tried again at least every 5 s. New queues and brokers are found within 10 s.
//   - The target may lose its latest copies. So the last copy is checked after a failed send, a pause of 0.1 s, or
//     another producer's message. What is gone is copied again.
//   - An earlier checkpoint repeats nothing that the target still has, up to 262,144 messages a queue. A checkpoint
//     is replaced whole, at most once a second, and takes about 2.5 KB for each source queue.
//   - Two ends that are one cluster, under the same names, are refused. If one is a proxy and the topic is empty,
//     only the first copy shows this.
//
// A delay that is due within about 3 s is not taken over. It is left to the source, and copied. Without an
// administrator's account, a missing topic is created as by a first send, so it has no more queues than TBW102.
package bridge
