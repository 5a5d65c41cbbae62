"""Dynamic graphs from the files and arrays that people have."""

import gzip
import tarfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import tprod
from tests.factories import assert_close
from tprod.graphs import DynamicGraph

START = 1_579_000_000 // 86400 * 86400
EVENTS = [(3, 1, 2, 0), (1, 2, -1.5, 1), (3, 1, -7, 2), (2, 2, 1, 20), (1, 5, 4, 9), (5, 3, 1, 22)]
EXPECTED = [(0, 1, 2, 1, -1), (0, 3, 1, 2, -1), (1, 1, 5, 1, 1), (2, 2, 2, 1, 1), (3, 5, 3, 1, 1)]


def listed(graph):
    window, source, target, weight, label = graph.edges
    classes = np.append(graph.classes.astype(object), None)[label]
    return list(zip(window, graph.ids[source], graph.ids[target], weight, classes, strict=True))


def text(pattern, head="", dates=None, end="\n"):
    def moment(day):
        seconds = START + 86400 * day
        return seconds if dates is None else pd.Timestamp(seconds, unit="s").strftime(dates)

    rows = (
        pattern.format(s=s, t=t, v=v, c=str(v).replace(".", ","), d=moment(d))
        for s, t, v, d in EVENTS
    )
    return head + "".join(row + end for row in rows)


PLAIN = "{s},{t},{v},{d}"
FILES = {
    "plain": text(PLAIN),
    "snap": text(
        "{s}\t{t}\t{v}\t{d}",
        "# Directed graph: x\n# Nodes: 4 Edges: 6\n# FromNodeId\tToNodeId\tSign\tTime\n",
    ),
    "konect": text("{s} {t} {v}\t{d}.0 ", "% asym multisigned\n% 6 5 5\n"),
    "reordered": text("{d},note,{t},{v},{s}", "Time Stamp,Text,TO,Rating,from_id\n"),
    "commented header": text("{d},{t},{s},{v}", "# time,target,source,weight\n"),
    "unusual header": text(PLAIN, "who,whom,how,at\n"),
    "semicolons": text(
        "{s};{t};{c};{d}", "sep=;\r\nsource;target;value;date\r\n", "%d.%m.%Y", "\r\n"
    ),
    "title": text(PLAIN, "Trust, exported\nOn:,2024-01-01,,\n,,,\nsrc,dst,w,t\n", end="\n,,,\n\n"),
    "spaces after commas": text(
        "{s}, {t}, {v}, {d}", "\ufeffsource, target, value, time\n", end="\r"
    ),
    "quoted": text('"{s}"|"{t}"|"{v}"|"{d}"', dates="%b %d, %Y"),
    "iso": text(PLAIN, dates="%Y-%m-%dT%H:%M:%S+00:00"),
    "month first": text(PLAIN, dates="%m/%d/%y %H:%M"),
    "compact": text(PLAIN, dates="%Y%m%d", end="\n\n"),
    "milliseconds": text(PLAIN + "000"),
    "index": text("{d}," + PLAIN, ",who,whom,how,at\n"),
    "row names": text('"r{d}",' + PLAIN, '"source","target","value","time"\n'),
    "trailing separator": text(PLAIN + ",", "source,target,value,time\n"),
    "trailing separator alone": text(PLAIN + ","),
    "clock": text(PLAIN, dates="%m/%d/%y %I:%M %p"),
    "month name": text(PLAIN, dates="%d-%b-%y").upper(),
    "compact clock": text(PLAIN, dates="%Y%m%d%H%M%S"),
    "words": text("{d},{t},{s},{v}", "sent_at,to_user,from_user,link sign\n"),
    "numbered": text("7,{d},{s},{t},{v}", "No,x,y,z,q\n", "%Y-%m-%d"),
    "tags": text(PLAIN + ",x;y", "source,target,value,time,tags\n"),
    "dated title": text(PLAIN, "Mail,,,\nExported,2024-03-01,by,me\nsource,target,value,time\n"),
    "spaced title": text("{s} {t} {v} {d}", "The Enron emails 2001\n"),
    "comments all round": text("{d}\t{s}\t{t}\t{v}", "# time\tsrc\tdst\tw\n#\n") + " \n# end\n",
    "floats in one column": text("{s},{t}.0,{v},{d}"),
    "line break in the header": text("{s},{t},{v},x,{d}", 'source,target,value,"a\nnote",time\n'),
    "quote in a title": text(PLAIN, '"Trust\n'),
    "row numbers": text("7\t{d}\t{s}\t{t}\t{v}", "#\ttime\tsrc\tdst\tw\n"),
    "twitter": text(PLAIN, dates="%a %b %d %H:%M:%S +0000 %Y"),
    "mail": text("{s}|{t}|{v}|{d}", dates="%a, %d %b %Y %H:%M:%S -0000 (GMT)"),
    "tgn": text("7,{s},{t},{d},{v},8", ",u,i,ts,label,idx\n"),
    "floats": text("{s}.0,{t}.0,{v},{d}"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_spelling_gives_the_same_graph(name, tmp_path):
    (tmp_path / "edges.csv").write_bytes(FILES[name].encode())
    graph = DynamicGraph.read(tmp_path / "edges.csv", window="7d")
    assert listed(graph) == EXPECTED
    assert graph.ids.tolist() == [1, 2, 3, 5]
    assert graph.starts[1] == np.datetime64(START + 7 * 86400, "s")


def test_other_containers(tmp_path):
    frame = pd.DataFrame(EVENTS, columns=["Source", "Target", "Rating", "Date"])
    frame["Date"] = pd.to_datetime(START + 86400 * frame["Date"], unit="s")
    frame.to_excel(tmp_path / "a.xlsx", startrow=2, index=False)
    (tmp_path / "a.txt.GZ").write_bytes(gzip.compress(FILES["snap"].encode("utf-16")))
    (tmp_path / "out.a").write_text(FILES["konect"])
    with tarfile.open(tmp_path / "a.tar.bz2", "w:bz2") as archive:
        archive.add(tmp_path / "out.a", "a/out.a")
        archive.add(tmp_path / "out.a", "a/README.txt")
    for name in ("a.xlsx", "a.txt.GZ", "a.tar.bz2"):
        assert listed(DynamicGraph.read(tmp_path / name, window="1 week")) == EXPECTED
    assert listed(DynamicGraph.from_frame(frame, window=pd.Timedelta(days=7))) == EXPECTED
    assert listed(DynamicGraph.from_frame(frame, window="7d", drop_partial=True)) == EXPECTED[:-1]


def read(tmp_path, content, **options):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return DynamicGraph.read(tmp_path / "a.csv", **options)


def test_ids_stay_as_they_are_spelt(tmp_path):
    graph = read(tmp_path, "007,7,1\nNA,#tag,2\n#tag,Zoë,2\n", time=3)
    assert [edge[1:3] for edge in listed(graph)] == [("007", "7"), ("#tag", "Zoë"), ("NA", "#tag")]
    assert read(tmp_path, "007,7,1\n7,08,2\n", time=3).ids.tolist() == ["007", "08", "7"]
    assert read(tmp_path, "9007199254740993,9007199254740992,1\n", time=3).ids.tolist() == [
        2**53,
        2**53 + 1,
    ]
    assert read(tmp_path, "% bip unweighted\n1 1 1 5\n").ids.tolist() == ["left 1", "right 1"]
    assert [x[1:3] for x in listed(read(tmp_path, "% sym positive\n1 2 1 5\n"))] == [(1, 2), (2, 1)]


def test_spellings_of_one_id_are_one_node(tmp_path):
    assert read(tmp_path, "1e+05,2,1\n2,100000,2\n", time=3).ids.tolist() == [2, 100000]
    assert read(tmp_path, "Zo\xeb,b,1\nb,Zoe\u0308,2\n").ids.tolist() == ["Zo\xeb", "b"]


def test_users_and_items_are_different_nodes(tmp_path):
    head = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    graph = read(tmp_path, head + "0,0,0.0,0,0.1,0.2,0.3\n1,0,36.0,1,0.5,0.2,0.1\n")
    assert listed(graph) == [(0, "left 0", "right 0", 1, 0), (1, "left 1", "right 0", 1, 1)]


@pytest.mark.parametrize("features", [2, 3, 20])
def test_the_last_name_may_stand_for_many_features(features, tmp_path):
    rows = (f"{i % 30},{7 * i % 30},{60 * i},0{',0.5' * features}\n" for i in range(90))
    graph = read(tmp_path, "user_id,item_id,timestamp,state_label,features\n" + "".join(rows))
    assert (graph.nodes, len(graph.edges.window)) == (60, 90)


def test_sides_that_are_numbered_separately(tmp_path):
    rows = "".join(f"{1 + i % 12} {1 + i % 25} 3 {START + i}\n" for i in range(100))
    with pytest.raises(ValueError, match="--bipartite"):
        read(tmp_path, rows)
    assert [read(tmp_path, rows, bipartite=x).nodes for x in (True, False)] == [37, 25]
    assert [read(tmp_path, f"% {x}\n{rows}").nodes for x in ("bip", "asym")] == [37, 25]


@pytest.mark.parametrize("other", ["ANN LEE", "Ann Lee.", "Ann  Lee", "Ａnn Lee"])
def test_ids_that_are_nearly_the_same(other, tmp_path):
    rows = f"u,v,t\nAnn Lee,Bo,1\nBo,Ann Lee,2\n{other},Bo,3\n"
    with pytest.raises(ValueError, match="--match-ids loose"):
        read(tmp_path, rows)
    assert read(tmp_path, rows, match_ids="loose").ids.tolist() == ["Ann Lee", "Bo"]
    assert read(tmp_path, rows, match_ids="exact").nodes == 3


def test_stray_text_among_numbered_ids(tmp_path):
    rows = "u,v,t\n" + "1,2,1\n" * 50 + "l2,1,2\n"
    with pytest.raises(ValueError, match="'l2' in line 52; nearly all"):
        read(tmp_path, rows)
    assert read(tmp_path, rows, match_ids="exact").ids.tolist() == ["1", "2", "l2"]


def random_events():
    rng, rows = np.random.default_rng(0), np.arange(300)
    source, target = rng.integers(1, 31, (2, 300))
    times = {"step": 20 * (rows // 3), "unix": START + 3600 * rows, "year": 2001 + rows // 30}
    times["seconds"] = 100_000 * rows + 17
    others = {"weight": rng.integers(1, 40, 300), "kind": rng.integers(1, 6, 300), "row": rows}
    return pd.DataFrame({"s": source, "t": target, "one": 1, **times, **others})


@pytest.mark.parametrize("time", ["step", "unix", "year"])
@pytest.mark.parametrize("by", ["row", "s", "t", "weight"])
@pytest.mark.parametrize("order", ["T s t", "T s t weight", "s t T weight", "s t T one", "s T t"])
def test_times_elsewhere_are_refused_until_named(order, by, time):
    events, order = random_events().sort_values([by, "t"]), order.replace("T", time).split()
    if (order[-1], by, time) == ("weight", "weight", "step"):
        events = events[::-1]  # Rising weights beside shuffled steps are times to any reader.
    bare = pd.DataFrame(events[order].to_numpy())
    with pytest.raises(ValueError, match="--time"):
        DynamicGraph.from_frame(bare)
    graph = DynamicGraph.from_frame(bare, time=str(order.index(time) + 1))
    expected = DynamicGraph.from_events(events.s, events.t, events[time])
    assert graph.nodes == 30
    assert np.array_equal(graph.edges[:4], expected.edges[:4])


@pytest.mark.parametrize(
    ("order", "option"),
    [("s t weight", "--time"), ("s kind t unix", "--source"), ("row s t unix", "--source")],
)
def test_other_orders_are_refused(order, option, tmp_path):
    with pytest.raises(ValueError, match=option):
        read(tmp_path, random_events()[order.split()].to_csv(header=False, index=False))


@pytest.mark.parametrize(
    ("time", "by"), [("step", "row"), ("unix", "s"), ("year", "t"), ("seconds", "kind")]
)
@pytest.mark.parametrize("values", [[], ["weight"], ["one"]])
def test_the_usual_order_needs_no_options(time, by, values, tmp_path):
    events = random_events().sort_values(by)
    graph = read(tmp_path, events[["s", "t", *values, time]].to_csv(header=False, index=False))
    expected = DynamicGraph.from_events(events.s, events.t, events[time])
    assert np.array_equal(graph.edges[:4], expected.edges[:4])


def test_dates_in_a_given_spelling_and_calendar_windows(tmp_path):
    graph = read(
        tmp_path, "1,2,01112024\n1,2,01122024\n2,1,31012025\n", date_format="%d%m%Y", window="1mo"
    )
    assert graph.edges.window.tolist() == [0, 1, 2]
    assert graph.starts.astype("datetime64[D]").astype(str).tolist() == [
        "2024-11-01",
        "2024-12-01",
        "2025-01-01",
    ]


def test_classes_and_unlabelled_edges(tmp_path):
    graph = read(tmp_path, "a,b,spam,1\na,b,ham,1\na,b,spam,1\nb,c,NA,1\nc,a,ham,2\nc,a,HAM.,2\n")
    assert [edge[-1] for edge in listed(graph)] == ["spam", None, "ham"]
    graph = read(tmp_path, "1,2,3,1\n1,2,-3,1\n2,1,1,1\n", time=4)
    assert (len(graph.edges.window), listed(graph.links)) == (2, [(0, 2, 1, 1, 1)])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("source,target,time\n", {}, "no rows"),
        ("1,2\n3,4\n", {}, "not source, target"),
        ("src,dst,year,month\n1,2,2020,3\n", {}, "in parts"),
        ("1,2,12312023\n1,2,01012024\n", {}, "--date-format %m%d%Y"),
        ("1,2,11.2023\n1,2,01.2024\n", {"time": 3}, "--date-format %m.%Y"),
        ("1,2,23-12-30\n1,2,24-01-15\n", {}, "two ways"),
        ("1,2,45292\n1,2,45399\n", {"window": "7d"}, "their own unit"),
        ('u\tv\tt\tx\n1\t2\t1\t"a\n1\t2\t2\tb\n1\t2\t3\tc"\n2\t1\t4\td\n', {}, "quote in line 2"),
        ("1,2,1\nNA,3,2\n", {"time": 3}, "'NA' in line 2; each edge needs both"),
        ("1.23457E+17,2,1\n", {"time": 3}, "rounded that id"),
        ("1,2,inf,1\n", {"time": 4}, "not finite"),
        ("1,2,1e300\n", {"time": 3}, "not a time"),
        ("a,b,2020-01-01\nb,c,now\nb,c,2020-01-03\n", {}, "'now' in line 2"),
        ("1 2 2020-01-01 10:00:00\n", {}, "in parts"),
        ("1;2;1.234;1\n1;2;999;2\n", {}, "thousands or not"),
        ("% asym posweighted\n1 2 1\n2 1 4\n", {}, "holds weights"),
        ("src,dst,t\n1,2,1,9\n1,3,2,9\n", {}, "3 names, and its rows have 4"),
        ("1,2,3,4,5\n", {}, "--source"),
        ("a,b,01/02/2020\nb,c,03/02/2020\n", {}, "--date-format"),
        ("a,b,2020-01-01\nb,c,soon\nb,c,2020-01-03\n", {}, "'soon' in line 2"),
        ("src,dst,t\n1,2,1\n\n1,,2\n", {}, "dst is empty in line 4"),
        ("1,2,1\n1,2,2\n1,3\n", {"time": 3}, "empty in line 3"),
        ("1,2,1\n1,2,2\n1,3,4,5\n", {}, "line 3"),
        ("1,2,1\n1,2,99999\n", {"window": 1, "time": 3}, "only 2 have events"),
        ("1,2,1\n1,2,99999999\n", {"window": 1, "time": 3}, "past the limit"),
        ("1,2,1\n", {"window": "14 parsecs", "time": 3}, "as in 14d"),
        ("1,2,2020-01-01\n", {"window": 14}, "as in 14d"),
        ("a,b,c\n1,2,1\n", {"time": "d"}, "no column 'd'"),
        (b"Zo\xeb,b,1\n", {}, "CSV UTF-8"),
    ],
)
def test_mistakes_are_named(content, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, **options)


@pytest.mark.parametrize("symmetric", [False, True])
def test_adjacency_and_degrees(symmetric):
    rng = np.random.default_rng(0)
    signed = rng.integers(-3, 4, (6, 5, 5)) * (rng.random((6, 5, 5)) < 0.3)
    graph = DynamicGraph.from_snapshots([scipy.sparse.csr_array(x) for x in signed])
    A = np.abs(signed)
    assert_close(graph.degrees(), np.array([(A > 0).sum(1), (A > 0).sum(2)]).transpose(2, 0, 1), 0)
    A = (A + A.mT) / 2 if symmetric else A
    for t, found in enumerate(graph.adjacency(3, symmetric).slices()):
        B = A[max(0, t - 2) : t + 1].sum(axis=0) + np.eye(5)
        assert_close(found.toarray(), B / np.sqrt(np.outer(B.sum(1), B.sum(1))), 1e-6)
    assert_close([x.toarray() for x in graph.adjacency(1, symmetric, False).slices()], A, 0)


def test_features_are_matched_by_id():
    graph = DynamicGraph.from_events(["b", "c"], ["a", "a"], [0, 1])
    table = pd.DataFrame({"x": [3, 1, 2]}, index=["c", "a", "b"])
    assert graph.with_features(table).features().tolist() == [[[1, 1]], [[2, 2]], [[3, 3]]]
    partial = graph.with_features(table[:2])
    assert partial.features()[..., 0].tolist() == [[1, 0], [2, 1], [3, 0]]
    assert partial.notes == ("1 of the 3 nodes have no features",)
    with pytest.raises(ValueError, match="none of the nodes"):
        graph.with_features(table.reset_index(drop=True))


@pytest.mark.parametrize(
    ("name", "sizes", "parts"),
    [
        ("bitcoin-otc", (6005, 35569, 135), [32928, 1985, 656]),
        ("bitcoin-alpha", (7604, 24173, 135), [22634, 1256, 283]),
        ("chess", (7301, 64958, 100), [39192, 5998, 19768]),
    ],
)
def test_published_statistics(name, sizes, parts, data_folder):
    graph = tprod.datasets.load_graph(name, data_folder)
    assert (graph.nodes, len(graph.edges.window), graph.windows) == sizes
    bounds = np.cumsum([0, *tprod.datasets.graphs.GRAPHS[name].split])
    assert np.histogram(graph.edges.window, bounds)[0].tolist() == parts


def test_reddit_layout(tmp_path):
    head = "SOURCE_SUBREDDIT\tTARGET_SUBREDDIT\tPOST_ID\tTIMESTAMP\tLINK_SENTIMENT\tPROPERTIES\n"
    rows = text("r{s}\tr{t}\t1u4nrps\t{d}\t{v}\t345.0,298.0,0.75", head, "%Y-%m-%d %H:%M:%S")
    (tmp_path / "soc-redditHyperlinks-body.tsv").write_text(rows)
    found = listed(tprod.datasets.load_graph("reddit", tmp_path))
    assert found == [(0, "r1", "r2", 1, -1), (0, "r1", "r5", 1, 1), (0, "r3", "r1", 2, -1)]
