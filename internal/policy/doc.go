// Package policy is tminus's rules for a delayed send: what it asks for, what is refused,
// who holds it, and what it carries when it is released. Everything here is a pure function.
//
// [Policy.Read] finds the delay in a send, and [Policy.Plan] decides who holds it.
//
// # Reading a delay
//
// White space around a value and a leading + are allowed, and an empty value means no delay. Any other value that
// is not an integer is refused, even in a property that would not count. Rounding always goes later.
//
// A consumed message that is sent again still has its first delay, and REAL_TOPIC marks it. On such a message, a
// delivery time in the future counts before the older properties. A 5.x broker whose timer is off refuses every
// TIMER_ property, so one that has passed is removed for it.
//
// # Leaving a delay to the broker
//
// This needs settings that the broker's master told within the last second. A DELAY level then means what it does
// on the broker, unless only tminus's table has that level. If a broker's table was changed while it ran, each
// level counts as the longer of its old and new delays.
//
// # Batches
//
// Messages are released singly wherever a batch might be stored differently. On DLedger, 4.8.0 loses messages of
// concurrent batches. Brokers act on POP_CK, and on properties that start with INNER_, _SYS_ or __, only in a
// single send. Of those, __STARTDELIVERTIME, sharding keys, __BORNHOST and __transactionId__ are known to be
// harmless.
package policy
