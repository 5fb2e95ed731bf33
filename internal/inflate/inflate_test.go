package inflate_test

import (
	"bytes"
	"compress/zlib"
	"errors"
	"io"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/inflate"
)

func TestEachCompressionIsUndoneWithinTheLimit(t *testing.T) {
	for sysFlag, compress := range map[int32]func(io.Writer) io.WriteCloser{
		0x001: func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		0x101: func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		0x201: func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		for _, body := range [][]byte{[]byte("订单"), make([]byte, codec.MaxFrameSize+1)} {
			var packed bytes.Buffer
			w := compress(&packed)
			_, err := w.Write(body)
			if err := errors.Join(err, w.Close()); err != nil {
				t.Fatal(err)
			}
			got, err := inflate.Body(sysFlag, packed.Bytes())
			if fits := len(body) <= codec.MaxFrameSize; fits != (err == nil) || fits && !bytes.Equal(got, body) {
				t.Errorf("%#x, %d bytes: got %d and %v", sysFlag, len(body), len(got), err)
			}
		}
	}
}
