// Package broker is a single-node RocketMQ name server and broker, in process.
//
// It answers as Apache RocketMQ 4.9.7 does, but for the differences listed in
// docs/compatibility.md. What it acknowledges is synced, and when the disk is
// slow it stops reading requests instead of answering "busy". It opens no port:
// the proxy reaches it through [Broker.Dial], like any other upstream.
//
// Start with [Open]. The requests that it serves are listed in requests.go.
//
// # Guarantees
//
//   - Messages, retries, transactions and their decisions, offsets, topics and groups are synced before the answer.
//     Consumers see a message only once it is synced.
//   - A transaction is published at most once. A crash can repeat a retry that was being delivered.
//   - A panic while serving a request closes only that connection.
//   - Deleting a topic also drops the groups' offsets in it, its undecided transactions, and what waits for it at a
//     level.
//   - JSON bodies are read as leniently as Apache reads them, except that fastjson's references ($ref) are not
//     resolved.
//
// # Limits
//
// docs/embedded.md has the limits that applications usually meet. These are the others:
//
//   - A message can be found by its first 256 keys. A look-up by key returns the latest 64 messages, or 8 MiB.
//   - A pull returns 32 messages or 256 KiB, and waits for 60 s at most. 8,192 pulls may wait on a connection, and
//     65,536 in all.
//   - Four look-ups, or replies with a message above 256 KiB, are in memory at once, and one for each connection.
//     The others wait. A connection that does not read such a reply in 30 s is closed.
//   - There may be 1,000,000 saved offsets, 200,000 group memberships, 200,000 queue locks and 32,768 connections.
//     A heartbeat may have 1 MiB.
//   - Statistics are kept for 50,000 topics, or pairs of a topic and a group.
//
// # Retention
//
// Age is checked at least once a minute. Size is checked every second, and cut to 95% of the limit. It counts
// records, and not indexes, write-ahead logs or files that wait for compaction. A deleted topic's records count
// until the messages that were stored before them have gone.
//
// Below the floor of free disk space, sends are refused. Held messages, retries and commits still enter their
// topics, down to a quarter of the floor. Pulls, offsets and retention go on.
//
// # Statistics
//
// They are kept in memory. Messages and bytes are counted for the last minute, hour and day, and rates for 10, 60
// and 600 s. Totals are also kept from the last two local midnights. A delayed message counts when it enters its
// topic, and a transaction when it commits.
//
// A figure that is not kept is absent, such as that of a topic with no traffic. The exporter then reports -1. The
// figures of Apache's thread pools are 0. Topics have no attributes, as on 4.9.7, so the dashboard shows their type
// as UNSPECIFIED.
//
// # The comparison with Apache
//
// The differential test in integration compares codes, fields, bodies and stored records. It leaves out remarks,
// the values of ids, addresses and times, and the fields of a refusal. It also leaves out statistics, a
// subscription's codeSet and classFilterMode, and the listings of settings, topics and groups, which are shorter
// here.
//
// # Speed
//
// The benchmarks of this package run without the proxy. On two cores, it took 36,000 synced sends a second with 128
// in flight, and 2,500 with one. One consumer pulled 71,000 messages a second. A whole server that was killed with
// 1.1 GB stored was ready again in 0.17 s.
package broker
