package pebbledb

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
)

// rewriteCategory is that of the file that the rewrite of a blob file creates.
const rewriteCategory = "pebble-blob-file-rewrite"

// The index of a blob file has a header, and a column with the offset of each block and of their end.
const (
	indexHeaderSize = 4
	offsetsColumn   = 1
)

// readAllBlocks fails if any part of a blob file is damaged. It runs before a rewrite of the file,
// because Pebble panics at any error once a rewrite has begun.
func (g guardedFS) readAllBlocks(path string) error {
	file, err := g.openBlob(path, nil)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	return errors.Join(readBlocks(reader), reader.Close())
}

func readBlocks(reader *blob.FileReader) error {
	ctx := context.Background()
	index, err := reader.ReadIndexBlock(ctx, block.NoReadEnv, nil)
	if err != nil {
		return err
	}
	defer index.Release()
	var columns colblk.BlockDecoder
	columns.Init(index.BlockData(), indexHeaderSize)
	offsets := colblk.DecodeColumn(
		&columns, offsetsColumn, columns.Rows()+1, colblk.DataTypeUint, colblk.DecodeUnsafeUints)
	for i := range columns.Rows() {
		handle := block.Handle{Offset: offsets.At(i), Length: offsets.At(i+1) - offsets.At(i) - block.TrailerLen}
		values, err := reader.ReadValueBlock(ctx, block.NoReadEnv, nil, handle)
		if err != nil {
			return err
		}
		values.Release()
	}
	return nil
}
