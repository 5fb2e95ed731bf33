// Package conformance finds out what will break on a RocketMQ endpoint. It is what
// `tminus check` runs.
//
// Each scenario plays one feature against the endpoint, once for each client library
// that has the feature, in the way that library writes its requests. A run touches only
// topics and groups of its own, which it removes, or those that it is given.
//
// With [Config.GRPC], the scenarios are those of RocketMQ 5's gRPC clients.
//
// From a test, call [Test]. Elsewhere, call [Run] and read its [Report].
//
// The scenarios named go-client/… drive rocketmq-client-go itself. It logs to standard
// error unless told otherwise, by its package rlog or by ROCKETMQ_GO_LOG_LEVEL=fatal.
//
// # Dialects
//
//   - ons is ons-client 1.8.0, and 1.8.8.8 for its own quirks. It sends OnsChannel, and signs route look-ups.
//   - ali-ons is npm's ali-ons 3.12.0. It has numbers in JSON headers, no UNIQ_KEY, and the filter in each pull.
//   - java is Apache's Java client 5.5.0. It names the broker in each request, and has TIMER_* and recall.
//   - go is rocketmq-client-go 2.1.2. It sends long field names, no one-way flag, and tag hashes as strings.
//
// The go-client scenarios are skipped over TLS, which that library cannot verify, and under the race detector,
// because it has races of its own.
//
// # Refusals
//
// Only a deliberate refusal makes a feature unsupported. Over remoting, that is REQUEST_CODE_NOT_SUPPORTED,
// MESSAGE_ILLEGAL, NO_PERMISSION, INVALID_PARAMETER or ILLEGAL_OPERATION. SYSTEM_ERROR fails, unless its remark
// says "not support" or "not enabled", or is Apache's NumberFormatException for a malformed delay. Over gRPC, it is
// a status from 40000 to 49999, NOT_IMPLEMENTED, UNSUPPORTED, or Apache's words for a feature that is off.
//
// # How a delay is judged
//
// A message that reaches its queue a millisecond early fails. Times are read on the broker's clock. A run first
// measures that clock's offset, by the store times of plain messages, and reports it with its margin.
//
//   - An absolute time is compared with the message's store time, so the result is exact.
//   - A duration or a level counts from an arrival that cannot be seen. It is allowed the send's round trip, plus
//     twice the margin.
//   - If the broker does not tell its levels, one that is early by RocketMQ's usual table is skipped.
//   - If an endpoint keeps a held message's first store time, the time of the pull counts instead.
//   - If a proxy on another machine holds the messages, and its clock is ahead of the broker's, they are early by
//     that much.
//   - A gRPC message does not name its broker, so all brokers are taken to have one clock.
//
// # A given topic and group
//
// A run refuses a group that has a consumer online. It refuses a topic that has one, or that has a message which no
// check wrote among the last 1,024 of a queue. gRPC cannot tell these things. There the run stops at the first such
// message, and leaves it unacknowledged. Scenarios that need a new name, or another type of topic, are skipped.
//
// # What can stay behind
//
//   - The message of delay/long, due in 30 days, if the endpoint cannot recall it.
//   - A group's offsets in a deleted topic on 4.x, and a deleted group's offsets on 4.5.1.
//   - Topics and groups that the account may not delete. gRPC can delete none, so the run tries remoting at the
//     same address.
package conformance
