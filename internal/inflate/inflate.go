// Package inflate undoes the compression that producers apply to large bodies.
package inflate

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tminus-mq/tminus/codec"
)

// The bits of a system flag that name the compression. Any other value is zlib.
const (
	kindMask = 0x700
	kindLZ4  = 0x100
	kindZstd = 0x200
)

// Name returns the compression that a system flag names, or "" for none.
func Name(sysFlag int32) string {
	switch {
	case sysFlag&codec.SysCompressed == 0:
		return ""
	case sysFlag&kindMask == kindLZ4:
		return "lz4"
	case sysFlag&kindMask == kindZstd:
		return "zstd"
	}
	return "zlib"
}

// Body returns a body as the application gave it, if that is no larger than a frame.
func Body(sysFlag int32, body []byte) ([]byte, error) {
	if sysFlag&codec.SysCompressed == 0 {
		return body, nil
	}
	var plain io.Reader
	switch compressed := bytes.NewReader(body); sysFlag & kindMask {
	case kindLZ4:
		plain = lz4.NewReader(compressed)
	case kindZstd:
		r, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(codec.MaxFrameSize))
		if err != nil {
			return nil, err
		}
		defer r.Close()
		plain = r
	default:
		r, err := zlib.NewReader(compressed)
		if err != nil {
			return nil, err
		}
		plain = r
	}
	return readBounded(plain)
}

// Gzip is [Body] for the one format that remoting clients do not know.
func Gzip(body []byte) ([]byte, error) {
	plain, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return readBounded(plain)
}

func readBounded(plain io.Reader) ([]byte, error) {
	inflated, err := io.ReadAll(io.LimitReader(plain, codec.MaxFrameSize+1))
	if len(inflated) > codec.MaxFrameSize {
		return nil, fmt.Errorf("it inflates to more than %d MiB", codec.MaxFrameSize>>20)
	}
	return inflated, err
}
