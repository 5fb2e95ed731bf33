// Package codec turns the bytes of RocketMQ's remoting protocol into values and
// back. It does no I/O, and no input makes it panic.
//
// A relay works on a [Frame]: [Frame.Head] reads what routing needs without
// allocating, and the bytes go on as they came. [Decode] gives a [Command] when
// the named fields are needed too. The rest of the package reads what commands
// carry: [Send], [BatchEntry], [Record], [OffsetID] and [Route].
//
// Decoded bodies alias the input. Strings never do.
package codec

import "errors"

// ErrMalformed is wrapped by every error about bytes that cannot be decoded.
var ErrMalformed = errors.New("malformed")
