// Package figures measures tminus beside its peers, and writes the tables and charts of
// docs/performance.md. Run it with `make bench`, on a Linux machine that does nothing else.
package figures
