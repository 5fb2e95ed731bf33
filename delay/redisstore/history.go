package redisstore

import (
	"context"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/tminus-mq/tminus/internal/history"
)

// A shard's history is a list of pages, which are numbered as they are added. Pages come in generations,
// and the oldest generation is deleted as a whole. Each generation has an index of 64 buckets. The top six
// bits of a hash pick the bucket, and the next 24 are kept in it. So a page of 256 messages changes 64
// values at most, and a search reads one value for each generation.
//
//	generation  the number of its first page (7), pages (4), bytes (4), the times of its first and last page (7, 7)
//	bucket      runs: a page's number within its generation (2), a count as a varint, and that many hashes (3)
const (
	maxGenerationBytes = 256 << 10
	// generationsInAll is how many fill a history that is small, or that is kept for a short time.
	generationsInAll = 16
	// maxHistoryBytes keeps a shard's keys well below what Redis can move to another node.
	maxHistoryBytes = 256 << 20
)

// History is for tminus's own server.
func (s *shard) History() history.Store { return historyStore{&s.recorder, s} }

type historyStore struct {
	*history.Recorder
	s *shard
}

func splitHash(hash uint64) (bucket byte, rest []byte) {
	return byte(hash >> 58), appendRest(nil, hash)
}

func appendRest(b []byte, hash uint64) []byte {
	return append(b, byte(hash>>50), byte(hash>>42), byte(hash>>34))
}

// historyArguments returns those of remember, in history.lua.
func historyArguments(events *history.Page, limits history.Limits) []any {
	if events.Len() == 0 {
		return nil
	}
	page, hashes := events.Encode()
	bytes := min(limits.Bytes, maxHistoryBytes)
	args := []any{
		page, events.Now, bytes, min(bytes/generationsInAll, maxGenerationBytes),
		limits.For.Milliseconds() / generationsInAll,
	}
	for len(hashes) > 0 {
		bucket := hashes[0] >> 58
		count := 1
		for count < len(hashes) && hashes[count]>>58 == bucket {
			count++
		}
		run := binary.AppendUvarint(append(make([]byte, 0, 4+3*count), byte(bucket)), uint64(count))
		for _, hash := range hashes[:count] {
			run = appendRest(run, hash)
		}
		args = append(args, run)
		hashes = hashes[count:]
	}
	return args
}

func (h historyStore) Trim(ctx context.Context) error {
	_, err := h.s.run(ctx, trimScript, h.Oldest())
	return err
}

func (h historyStore) Pages(ctx context.Context, hash uint64, most int) ([][]byte, error) {
	bucket, rest := splitHash(hash)
	reply, err := h.s.run(ctx, findPagesScript, []byte{bucket}, rest)
	if err != nil {
		return nil, err
	}
	var numbers []any
	for pair := range slices.Chunk(reply, 2) {
		first, _ := strconv.ParseUint(pair[0], 10, 64) // the script has formatted it
		for _, n := range pagesWith(pair[len(pair)-1], string(rest)) {
			numbers = append(numbers, first+n)
		}
	}
	if len(numbers) == 0 {
		return nil, nil
	}
	slices.Reverse(numbers)
	found, err := h.s.run(ctx, readPagesScript, numbers[:min(len(numbers), most)]...)
	pages := make([][]byte, len(found))
	for i, page := range found {
		pages[i] = []byte(page)
	}
	return pages, err
}

// pagesWith returns the numbers of the pages that have a hash, within their generation.
func pagesWith(bucket, hash string) (numbers []uint64) {
	for d := (decoder{rest: bucket}); d.rest != ""; {
		number := d.number(2)
		found := false
		for count := d.varint(); count > 0 && !d.short; count-- {
			found = d.take(3) == hash || found
		}
		if found {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
