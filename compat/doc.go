// Package compat knows what differs between ONS, RocketMQ 4 and RocketMQ 5: how a
// send asks for a delay, what a broker can be trusted to hold, and what it would
// refuse. Everything here is a pure function.
//
// [Policy.Read] finds the delay in a send, and [Policy.Plan] decides who holds it.
package compat
