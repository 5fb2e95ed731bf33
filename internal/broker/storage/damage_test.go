package storage

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
)

func TestAReadPassesOverRecordsInADamagedFile(t *testing.T) {
	const count = 200
	disk := vfs.NewMem()
	s := open(t, disk)
	topic, err := s.PutTopic("a", TopicConfig{})
	must(t, err)
	records := make([]codec.Record, count)
	for i := range records {
		records[i] = newRecord("a", "key", 0)
		records[i].Body = make([]byte, 1024)
		_, _ = rand.Read(records[i].Body) // so that it does not compress
	}
	commit, err := s.Append(topic.Queue(0), records)
	must(t, errors.Join(err, commit.Wait(), s.Close()))

	names, err := disk.List("data")
	must(t, err)
	blob := names[slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ".blob") })]
	file, err := disk.OpenReadWrite("data/"+blob, vfs.WriteCategoryUnspecified)
	must(t, err)
	_, err = file.WriteAt([]byte("four"), 100_000)
	must(t, errors.Join(err, file.Close()))

	s = open(t, disk)
	defer func() { must(t, s.Close()) }()
	var read []codec.Record
	for next := int64(0); next < count; {
		page, err := s.Read(topic.Queue(0), next, Selection{Messages: 32, Bytes: 1 << 20})
		must(t, err)
		some, err := codec.ParseRecords(page.Records)
		must(t, err)
		read = append(read, some...)
		next = page.Next
	}
	if lost := count - len(read); lost == 0 || lost > 40 || read[len(read)-1].QueueOffset != count-1 {
		t.Errorf("read %d of %d, want all but one block", len(read), count)
	}
}
