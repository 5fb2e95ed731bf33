package codec

// RawProperties returns the record's properties as they are written, without a copy.
func (r *RawRecord) RawProperties() []byte { return r.properties.in(r.b) }
