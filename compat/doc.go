// Package compat knows what differs between ONS, RocketMQ 4 and RocketMQ 5: the properties
// that ask for a delay, names and namespaces, signatures, what a broker's settings mean, and
// the quirks of clients. Everything here is a pure function.
package compat
