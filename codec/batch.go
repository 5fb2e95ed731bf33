package codec

import "fmt"

// BatchEntry is one message in the body of a batch. Its topic, queue, born time
// and system flag are those of the [Send].
type BatchEntry struct {
	Flag       int32
	Body       []byte
	Properties Pairs
}

// size returns the entry's length in a batch body.
func (e *BatchEntry) size() int { return 22 + len(e.Body) + PropertiesSize(e.Properties) }

// Append adds the entry to a batch body. Its properties must fit in [MaxPropertiesSize].
func (e *BatchEntry) Append(b []byte) []byte {
	b = appendInt32(b, int32(e.size()))
	b = appendInt64(b, 0) // magic and checksum, which nobody fills in
	b = appendInt32(b, e.Flag)
	b = append(appendInt32(b, int32(len(e.Body))), e.Body...)
	return appendProperties(appendInt16(b, PropertiesSize(e.Properties)), e.Properties)
}

// NextBatchEntry cuts the first entry off a batch body.
func NextBatchEntry(body []byte) (e BatchEntry, rest []byte, err error) {
	r := reader{b: body}
	r.span(12) // the size too is ignored: brokers walk field by field
	e.Flag = r.int32()
	e.Body = r.bytes(int(r.int32()))
	properties := r.bytes(r.uint16())
	if r.short {
		return BatchEntry{}, nil, fmt.Errorf("%w batch: an entry runs past the %d bytes left", ErrMalformed, len(body))
	}
	e.Properties = ParseProperties(string(properties))
	return e, body[r.pos:], nil
}
