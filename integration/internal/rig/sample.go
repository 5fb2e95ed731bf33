//go:build integration

package rig

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"
)

// Rotation says which sample a run takes. integration/run makes it from the commit's hash,
// so one commit always gets the same sample. With TMINUS_SAMPLE=all, whole is true, and
// [Sample] leaves nothing out.
func Rotation() (n int, whole bool) {
	text := os.Getenv("TMINUS_SAMPLE")
	if text == "all" {
		return 0, true
	}
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		panic("TMINUS_SAMPLE is " + strconv.Quote(text) +
			`; want "all" or a number below 2147483648. Use integration/run`)
	}
	return int(number), false
}

// Sample returns this run's share of the cases: count of them, evenly spaced.
func Sample[T any](count int, cases []T) []T {
	first, whole := Rotation()
	if whole || count >= len(cases) {
		return cases
	}
	sample := make([]T, count)
	for i := range sample {
		sample[i] = cases[(first+i*len(cases)/count)%len(cases)]
	}
	return sample
}

// turns is how many commits it takes, on average, for every slow test to have run.
const turns = 4

// OnTurn skips a slow test, unless this run's sample has one of its turns, or the test was asked for by name.
func OnTurn(t *testing.T, its ...int) {
	n, whole := Rotation()
	// The other samples go by the lowest digits, so every case of those meets every turn.
	if !whole && !slices.Contains(its, n/1000%turns) && flag.Lookup("test.run").Value.String() == "" {
		t.Skip("not in this sample; TMINUS_SAMPLE=all runs it")
	}
}
