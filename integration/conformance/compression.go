package conformance

import (
	"bytes"
	"compress/zlib"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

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

func zlibStream(body []byte) []byte { return through(zlib.NewWriter, bytes.Repeat(body, zlibRepeats)) }

func lz4Frame(body []byte) []byte { return through(lz4.NewWriter, body) }

func zstdFrame(body []byte) []byte {
	w, _ := zstd.NewWriter(nil) // only an option can fail
	return w.EncodeAll(body, nil)
}

func through[W io.WriteCloser](compressor func(io.Writer) W, body []byte) []byte {
	var b bytes.Buffer
	w := compressor(&b)
	_, _ = w.Write(body) // a buffer takes everything
	_ = w.Close()
	return b.Bytes()
}
