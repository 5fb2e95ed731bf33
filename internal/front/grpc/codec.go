package grpc

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// meteredCodec is protobuf, for a [*request] and a [*reply].
type meteredCodec struct{}

// request keeps the error of its decoding, so that the call can be answered in its protocol's way.
type request struct {
	message proto.Message
	size    int
	err     error
}

// reply is charged to its connection until the library has written it, which may be long after the call.
type reply struct {
	message proto.Message
	call    *call
}

func (meteredCodec) Name() string { return "proto" }

func (meteredCodec) Unmarshal(data mem.BufferSlice, into any) error {
	r, _ := into.(*request)
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	r.size = whole.Len()
	r.err = proto.Unmarshal(whole.ReadOnlyData(), r.message)
	return nil
}

func (meteredCodec) Marshal(from any) (mem.BufferSlice, error) {
	r, _ := from.(*reply)
	b, err := proto.Marshal(r.message)
	if err != nil {
		return nil, err
	}
	if !mem.IsBelowBufferPoolingThreshold(cap(b)) { // the library does not tell when it has written a small one
		more := cap(b)
		if taken := min(more, r.call.reserved); taken > 0 {
			r.call.reserved -= taken
			more -= taken
		}
		r.call.conn.Charge(more)
	}
	return mem.BufferSlice{mem.NewBuffer(&b, r)}, nil
}

// Put implements [mem.BufferPool]. The library calls it when it no longer needs the bytes.
func (r *reply) Put(b *[]byte) { r.call.conn.Charge(-cap(*b)) }

// Get implements [mem.BufferPool].
func (*reply) Get(length int) *[]byte { return new(make([]byte, length)) }
