// Package upstream is tminus's view of the cluster behind it: name servers and
// their fail-over, where each broker is and how it is set up, and what it would
// say to a send. What it learns it remembers, so that an outage, or a restart in
// the middle of one, does not stop delayed sends. Start with [Open].
//
// A broker's settings are read again every 30 s, after it restarts, and from each new master. If it stops telling
// them, the last ones stand. A name server that says it is not ready counts as down.
//
// A broker is asked about a send if the topic has no route yet. It is always asked if it is RocketMQ 5, has ACL, or
// hides its settings. The probe checks permission, and creates the topic as a first send would. Its answer is kept
// for 30 s, and for as long as the broker is down.
//
// # Apache's proxy
//
//   - It does not list its brokers, so each is learnt from the first route that names it.
//   - While it cannot reach a broker, the first delayed send to each of that broker's topics is refused.
//   - It may not answer at all for a broker that has died. A release then waits for its time-out.
//   - It does not tell when a broker started. So an unconfirmed copy is confirmed only over the connection that it
//     went by. After a restart of tminus, the copy stays until it is given up.
package upstream
