package bridge

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// fingerprint is the same for a message while it waits at the source, and once the source has delivered it.
// Ledgers store it, so what goes into it cannot change.
type fingerprint [16]byte

func newFingerprint(body []byte, parts ...any) fingerprint {
	h := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(h, "%v\x02", part) // a hash does not fail, and no property has this byte
	}
	h.Write(body)
	return fingerprint(h.Sum(nil))
}

// brokerPrint is for a message that a broker delays, and then delivers to q.
func brokerPrint(m *message, q Queue) fingerprint {
	p := m.Properties
	return newFingerprint(m.Body, q.Topic, q.Broker, q.ID, m.BornTime, m.ReconsumeTimes, m.Flag,
		p.Get(codec.PropertyUniqueKey), p.Get(codec.PropertyKeys), p.Get(codec.PropertyTags),
		p.Get(codec.PropertyDelayLevel), p.Get(propertySlot))
}

// heldPrint is for a message that tminus holds, which may deliver it to any queue.
func heldPrint(m *message, id string) fingerprint {
	return newFingerprint(nil, strings.ToUpper(id), m.BornTime, m.ReconsumeTimes)
}

func (w *waiting) fingerprint() fingerprint {
	if w.export != nil {
		return heldPrint(w.message, w.export.ID)
	}
	return brokerPrint(w.message, w.Queue)
}

// taken is a delay that the target has. Its place in the source's log sets it apart from an identical one.
type taken struct {
	print     fingerprint
	logOffset int64
}

func (w *waiting) asTaken() taken { return taken{w.fingerprint(), w.message.LogOffset} }

const (
	ledgerKind   = "tminus taken over "
	ledgerHeader = ledgerKind + "1\n"
	takenSize    = len(fingerprint{}) + 8
)

// ledger lists the delays that have been taken over, so that they are not copied as well when
// the source delivers them. Its file is the header, and then each [taken], big-endian. It only grows.
// Without it messages repeat, and none is lost.
type ledger struct {
	path string
	size int64 // of what is whole in the file
	// first has the log offset of the first delay with each fingerprint, and twins has the others.
	first map[fingerprint]int64
	twins map[taken]bool
}

// loadLedger needs no lock. The file has the bridge's id in its name, since it is true of no other.
func loadLedger(dir, id string) (*ledger, error) {
	path := filepath.Join(dir, "taken-over."+id)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := parseLedger(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	l.path = path
	return l, nil
}

// parseLedger passes over an end that a crash has cut short.
func parseLedger(data []byte) (*ledger, error) {
	l := &ledger{first: map[fingerprint]int64{}, twins: map[taken]bool{}}
	rest, ok := bytes.CutPrefix(data, []byte(ledgerHeader))
	switch {
	case ok:
	case strings.HasPrefix(ledgerHeader, string(data)):
		return l, nil
	case bytes.HasPrefix(data, []byte(ledgerKind)):
		return nil, fmt.Errorf("%w; use that release", errNewerFormat)
	default:
		return nil, errors.New("it is damaged; remove it, which repeats the delays that were taken over")
	}
	l.size = int64(len(data) - len(rest)%takenSize)
	for b := range slices.Chunk(rest[:len(rest)-len(rest)%takenSize], takenSize) {
		l.note(taken{fingerprint(b), int64(binary.BigEndian.Uint64(b[len(fingerprint{}):]))})
	}
	return l, nil
}

func (l *ledger) note(t taken) {
	if offset, ok := l.first[t.print]; !ok {
		l.first[t.print] = t.logOffset
	} else if offset != t.logOffset {
		l.twins[t] = true
	}
}

// add is durable when it returns. The caller holds the directory's lock.
func (l *ledger) add(delays []*waiting) error {
	entries := make([]taken, len(delays))
	for i, w := range delays {
		entries[i] = w.asTaken()
	}
	return l.write(entries...)
}

// replacingPrint records that the target's timer was about to be cancelled, for the held message with that id.
func replacingPrint(id string) fingerprint { return newFingerprint(nil, "replacing", id) }

func (l *ledger) write(entries ...taken) error {
	var data []byte
	if l.size == 0 {
		data = []byte(ledgerHeader)
	}
	for _, t := range entries {
		l.note(t)
		data = binary.BigEndian.AppendUint64(append(data, t.print[:]...), uint64(t.logOffset))
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, l.size)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	isNew := l.size == 0
	l.size += int64(len(data))
	if isNew {
		return syncDir(filepath.Dir(l.path))
	}
	return nil
}

// find reports whether a delay has been taken over, and the log offset of the record that it was read from.
func (l *ledger) find(w *waiting) (logOffset int64, ok bool) {
	if len(l.first) == 0 {
		return 0, false
	}
	t := w.asTaken()
	if l.twins[t] {
		return t.logOffset, true
	}
	first, ok := l.first[t.print]
	return first, ok && (first == t.logOffset || w.rolled)
}

// covers reports whether a message in a source queue is the delivery of a delay that was taken over.
func (l *ledger) covers(m *message, q Queue) bool {
	if len(l.first) == 0 {
		return false
	}
	if id := m.Properties.Get(compat.PropertyID); id != "" {
		if _, ok := l.first[heldPrint(m, id)]; ok {
			return true
		}
	}
	if m.Properties.Get(codec.PropertyRealTopic) == "" {
		return false
	}
	_, ok := l.first[brokerPrint(m, q)]
	return ok
}
