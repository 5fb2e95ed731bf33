// Package wire says what RocketMQ's requests mean: one table by request code, and the headers and
// bodies of the requests that tminus makes. It does no I/O. Package codec has the bytes, the sends
// and the routes.
//
// Start with [Describe].
package wire
