// Package pebbledb is what tminus's Pebble databases have in common: their options, the pace of
// their compactions, and what happens when their files are damaged or missing. Start with [Open].
//
// # Damage
//
// Most damage is found when that part of a file is first read, and not at the start.
//
//   - Overwritten bytes in a blob file lose one block, about 32 KiB. A damaged end loses the whole file. While such
//     a file is in use, a blob file's space comes back only when all its messages have gone. An export, imported
//     into an empty directory, ends that sooner.
//   - A read error of the disk itself is retried, and no message is given up for it.
//   - A log that is deleted while the database is open is replaced within about a second.
//   - After a power loss, damage to the last writes can look like a write that was cut short. It is then not
//     noticed.
//   - Each database needs its own ACCEPT-LOSS file. With the embedded broker, there are three.
package pebbledb
