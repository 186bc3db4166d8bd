"""Read Parquet files, loading only the selected columns."""

import itertools
from collections.abc import Callable, Iterator
from typing import IO, Any

from nid_stream.errors import NidStreamError
from nid_stream.records.fields.limits import check_compression_ratio
from nid_stream.records.fields.mapping import FieldMapper, InvalidRecordError, describe_decode_error
from nid_stream.sources.base import Item, create_rejected
from nid_stream.sources.formats.chunks import MAX_CHUNK_ITEMS, Chunk, Cursor, iter_indexed_chunks
from nid_stream.sources.formats.input_stream import InputStream, translate_read_error
from nid_stream.utils.optional_imports import import_optional


def read_parquet(stream: InputStream, field_mapper: FieldMapper, start: Cursor) -> Iterator[Chunk]:
    """Yield chunks of rows from `start`. `stream.stop_offset` is the first row of a later group."""
    arrow = import_optional("pyarrow", stream.name)
    stop_row = stream.stop_offset
    with stream.open_seekable() as file:
        try:
            parquet_file = open_parquet(file, stream.name)
            row_offsets = compute_row_group_offsets(parquet_file)
            groups = [
                group
                for group, (start_row, end_row) in enumerate(itertools.pairwise(row_offsets))
                if end_row > start.offset and (stop_row is None or start_row < stop_row)
            ]
            if groups:
                row_offset = row_offsets[groups[0]]
                yield from iter_indexed_chunks(
                    _iter_batches(parquet_file, groups, row_offset, field_mapper), start, row_offset
                )
        except (arrow.ArrowException, OSError, UnicodeError, OverflowError, KeyError) as error:
            raise translate_read_error(stream.name, error) from None


def open_parquet(file: IO[bytes], name: str) -> Any:
    """Open a Parquet file with buffering, so that a large row group is never fully in memory."""
    arrow, reader = import_optional("pyarrow", name), import_optional("pyarrow.parquet", name)
    try:
        parquet_file = reader.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except (arrow.ArrowException, UnicodeError) as error:
        raise translate_read_error(name, error) from None
    metadata = parquet_file.metadata
    size = sum(
        metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
    )
    check_compression_ratio(name, file.seek(0, 2), size)
    return parquet_file


def compute_row_group_offsets(parquet_file: Any) -> list[int]:
    """Return the index of the first row of each row group, followed by the total row count."""
    metadata = parquet_file.metadata
    sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    return list(itertools.accumulate(sizes, initial=0))


def _iter_batches(
    parquet_file: Any, groups: list[int], row_offset: int, field_mapper: FieldMapper
) -> Iterator[list[Item]]:
    import pyarrow

    names = _flatten_table(parquet_file.schema_arrow.empty_table()).column_names
    selection = field_mapper.select_fields(names)
    column_indices = {index for indices in selection.values() for index in indices}
    convert_row = field_mapper.build_table_converter(names)

    def decode_text(value: bytes) -> str:
        try:
            return value.decode(field_mapper.encoding)
        except UnicodeError:
            raise NidStreamError(
                f"{field_mapper.name}: {describe_decode_error(field_mapper.encoding)}"
            ) from None

    for group in groups:
        group_metadata = parquet_file.metadata.row_group(group)
        max_rows = (4 << 20) * group_metadata.num_rows // max(1, group_metadata.total_byte_size)
        batch_size = max(1, min(MAX_CHUNK_ITEMS, max_rows))
        column_names = [names[index] for index in column_indices]
        batches = parquet_file.iter_batches(batch_size, [group], column_names, use_threads=False)
        for batch in batches:
            table = _flatten_table(pyarrow.Table.from_batches([batch]))
            columns = [
                _convert_column(
                    table[name], _decode_binary_id if index in selection["id"] else decode_text
                )
                if index in column_indices
                else itertools.repeat(None)
                for index, name in enumerate(names[: max(column_indices) + 1])
            ]
            items: list[Item] = []
            for row in zip(*columns, strict=False):
                try:
                    items.append(convert_row(row))
                except InvalidRecordError as error:
                    location = f"{field_mapper.name}, row {row_offset + len(items) + 1}"
                    items.append(create_rejected(location, str(error)))
            row_offset += len(items)
            yield items


def _flatten_table(table: Any) -> Any:
    while (flat_table := table.flatten()).column_names != table.column_names:
        table = flat_table
    return table


def _convert_column(column: Any, decode: Callable[[bytes], str]) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):
        # Without a zone or nanoseconds, times convert quickly and need no other library.
        column = column.cast(pyarrow.timestamp("us"), safe=False)
    values: list[Any] = column.to_pylist()
    # Binary values occur in several column types, including dictionaries and lists.
    if "binary" in str(column.type):
        return [_decode_value(value, decode) for value in values]
    return values


def _decode_value(value: Any, decode: Callable[[bytes], str]) -> Any:
    if type(value) is list:
        return [_decode_value(element, decode) for element in value]
    return decode(value) if type(value) is bytes else value


def _decode_binary_id(value: bytes) -> str:
    """Decode an id as UTF-8 if it is printable, and otherwise as hexadecimal, as for a hash."""
    text = value.decode(errors="replace")
    return text if text.isprintable() and "\ufffd" not in text else value.hex()
