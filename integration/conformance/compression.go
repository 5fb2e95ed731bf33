package conformance

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// keepsCompressed sends a body in the format that those bits of the system flag name.
func keepsCompressed(format int32, compress func([]byte) []byte) func(*trial) {
	return func(t *trial) {
		m := t.message()
		m.Body = compress(m.Body)
		m.SysFlag = codec.SysCompressed | format
		t.expect(t.send(m))
		t.pass("the bytes and the flag arrived unchanged")
	}
}

// zlibRepeats makes a body as large as those that libraries compress.
const zlibRepeats = 200

func zlibStream(body []byte) []byte {
	var b bytes.Buffer
	w := zlib.NewWriter(&b)
	_, _ = w.Write(bytes.Repeat(body, zlibRepeats)) // a buffer takes everything
	_ = w.Close()
	return b.Bytes()
}

// lz4Frame and zstdFrame wrap a short body as one stored block. A broker has no business
// inside it, and a consumer's decoder accepts it.
func lz4Frame(body []byte) []byte {
	const start, stored = "\x04\x22\x4d\x18\x60\x40\x82", 1 << 31
	return slices.Concat(binary.LittleEndian.AppendUint32([]byte(start), stored|uint32(len(body))), body,
		make([]byte, 4))
}

func zstdFrame(body []byte) []byte {
	const start, last = "\x28\xb5\x2f\xfd\x20", 1
	block := len(body)<<3 | last
	return slices.Concat([]byte(start), []byte{byte(len(body)), byte(block), byte(block >> 8), 0}, body)
}
