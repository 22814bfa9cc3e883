"""packing.md: the segments of each packed row, from the documents' sizes."""

Segment = tuple[int, int, int]  # document, start, count


def sizes_of(lengths: list[int | None], length: int, separated: bool, long: str) -> list[int]:
    sizes = [0 if own is None else own + separated for own in lengths]
    return [min(size, length) for size in sizes] if long == "cut" else sizes


def concat(sizes: list[int], length: int) -> list[list[Segment]]:
    rows: list[list[Segment]] = []
    room = 0
    for document, size in enumerate(sizes):
        start = 0
        while start < size:
            if not room:
                rows.append([])
                room = length
            count = min(size - start, room)
            rows[-1].append((document, start, count))
            start, room = start + count, room - count
    return rows


def best_fit(sizes: list[int], length: int) -> list[list[Segment]]:
    window, documents = max(8192, 4 * length), list(enumerate(sizes))
    return [row for at in range(0, len(sizes), window) for row in _window(documents[at : at + window], length)]


def _window(documents: list[tuple[int, int]], length: int) -> list[list[Segment]]:
    tails = [(document, (size - 1) // length * length, (size - 1) % length + 1) for document, size in documents if size]
    bins: dict[int, list[Segment]] = {}  # by leader
    rooms: dict[int, int] = {}  # of the bins that are not full, with that which got a tail most recently last
    for tail in sorted(tails, key=lambda tail: -tail[2]):
        fitting = [leader for leader in reversed(rooms) if rooms[leader] >= tail[2]]
        leader = min(fitting, key=rooms.__getitem__, default=tail[0])
        bins.setdefault(leader, []).append(tail)
        if room := rooms.pop(leader, length) - tail[2]:
            rooms[leader] = room
    rows = []
    for document, start, _ in tails:
        rows += [[(document, whole, length)] for whole in range(0, start, length)]
        if document in bins:
            rows.append([bins[document][0], *sorted(bins[document][1:])])
    return rows


def packed_rows(lengths: list[int | None], length: int, method: str, separated: bool, long: str) -> list[list[Segment]]:
    return (concat if method == "concat" else best_fit)(sizes_of(lengths, length, separated, long), length)
