// Package figures measures tminus beside its peers, and writes the tables and charts of
// docs/performance.md. Run it with `make bench`, on a Linux machine that does nothing else.
//
// # Where the time goes
//
// Both cores are full in a burst. CPU profiles on two AMD EPYC cores gave this, for each message:
//
//   - Accepted on Pebble: tminus takes about 28 µs. A third is reading, checking and answering on the event loop, a
//     quarter is flushes and compactions, and a sixth is writing to the store. The load takes about 13 µs more.
//   - Released from Pebble: tminus takes about 13 µs, in equal parts for claiming, building batches, recording
//     outcomes, and flushes and compactions. The broker takes about 15 µs more.
//   - Accepted and released on Redis: tminus takes about 45 µs, and Redis about 50. Of those, 29 are in Lua, 13 in the
//     commands that it calls, and 11 in sockets and the append-only file. Sends come in groups of about 15, so most of
//     Lua's share is the fixed cost of a call.
//   - Sent over gRPC, on two Xeon cores: tminus takes about 55 µs. Over half is grpc-go and protobuf, a quarter is the
//     gateway and its call to the broker, and the rest is the runtime. The broker and the load take about 105 µs more.
//   - Relayed: half of tminus's time is in system calls, and a tenth in waking event loops. It allocates nothing.
//
// An idle 5.5.0 also takes a quarter of a core. Its timer moves messages inside the broker, with no network.
package figures
