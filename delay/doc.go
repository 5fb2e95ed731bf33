// Package delay holds messages until they are due.
//
// A message accepted by [Scheduler.Add] is durable, and is handed to a [Sink] at
// least once and never before its due time. A crash can repeat what was in
// flight, under the same ID. Payloads are opaque here.
//
// Messages wait in lanes. A [Lane] is one delay level of one queue, ordered by
// due time and then by ID. It has at most one batch in flight, so first
// deliveries keep that order. Lanes take turns on a byte budget, and an idle
// lane costs a map entry: memory follows lanes, not waiting messages.
//
// A broker may store a message without flushing or replicating it. With a [CopyKeeper] and a
// [Confirmer], a copy is kept until the message is safe, and is sent again if it may be lost.
//
// Several processes may share a store. All of them add, and the one with the lease
// releases; a [Rota] says which that should be.
//
// Start with [New], which takes a [Store], a [Sink] and a [Clock].
package delay
