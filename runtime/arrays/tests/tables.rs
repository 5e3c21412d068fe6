//! CSV as loggers and spreadsheets write it, and choosing its columns.

use rldb_arrays::{Arrays, OBSERVATIONS};

const VALUES: [f64; 6] = [0.5, -1.0, 2.0, 3.0, 0.4, 5.0];
const LOG: &str = "time,obs_0,obs_1,obs_2,act_0\n0.00,0.5,-1,2,7\n0.02,3,0.4,5,8\n";

fn read(text: &str, choice: &str) -> anyhow::Result<Arrays> {
    Arrays::decode_chosen(text.as_bytes(), Some(choice).filter(|choice| !choice.is_empty()))
}

fn values(arrays: &Arrays, key: &str) -> Vec<f64> {
    arrays.get(key).unwrap().unwrap().to_f64()
}

#[test]
fn the_usual_spellings_of_a_table_read_alike() {
    for text in [
        "0.5,-1,2\n3,4e-1,5",
        "\u{feff}x,y,z\r\n0.5, -1, 2\r\n\r\n3,0.4,5\r\n,,\r\n",
        "Log of 3 May, run 2\nx;y;z\n0,5;-1;2\n3;0,4;5\n",
        "# numpy.savetxt\n0.5  -1 2\n#\n3 0.4 5\n",
        "0,1,2\n\"0.5\",-1,2,\n3,0.4,5,\n",
        ",x,y,z\n0,0.5,-1,2\n1,3,0.4,5\n",
        ",0,1,2\n0,0.5,-1,2\n1,3,0.4,5\n",
        "0.5\t-1\t2\r3\t0.4\t5\r",
        "PK_1,PK_2,PK_3\n0.5,-1,2\n3,0.4,5\n",
    ] {
        let utf16 = |order: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
        };
        for bytes in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(values(&Arrays::decode(&bytes).unwrap(), OBSERVATIONS), VALUES, "{text:?}");
        }
    }
}

#[test]
fn columns_are_chosen_by_name_range_pattern_or_place() {
    for (text, choice) in [
        (LOG, "obs_0..obs_2"),
        (LOG, "obs_*"),
        (LOG, "2-4"),
        (LOG, "obs_0, 3,obs_2"),
        ("z,x,y\n2,0.5,-1\n5,3,0.4\n", "x,y,z"),
        ("# run 7\n# t x y z\n0 0.5 -1 2\n1 3 0.4 5\n", "x..z"),
        ("# t,x,y,z\n0,0.5,-1,2\n1,3,0.4,5\n", "x..z"),
        ("t,x,y,z\ns,m,m,m\n0,0.5,-1,2\n1,3,0.4,5\n", "x..z"),
        (
            "%time,field.frame,field.data0,field.data1,field.data2\n17,\"a;b\",0.5,-1,2\n18,a|b,3,0.4,5\n",
            "field.data*",
        ),
        ("2026-01-02 03:04:05,0.5,-1,2\n2026-01-02 03:04:06,3,0.4,5\n", "2-4"),
        ("t,x,y,z,a,b\n03:04,0.5,-1,2,,\n03:05,3,0.4,5,1,nan\n", "x..z"),
        ("t,x,y,z,a,b,c\n03:04,0.5,-1,2,,,\n03:05,3,0.4,5,1,2,3\n", "x..z"),
        ("id,x,y,z\n3fa2,0.5,-1,2\na91c,3,0.4,5\n", "x..z"),
        ("0.5,-1,2,\"[1, 2, 3, 4, 5, 6]\"\n3,0.4,5,\"[1, 2, 3, 4, 5, 6]\"\n", "1-3"),
        ("step,0,1,2,0,1\n0,0.5,-1,2,7,7\n1,3,0.4,5,7,7\n", "2-4"),
        ("t;x;y;z\n02.01.2026;0,5;-1;2\n02.01.2026;3;0,4;5\n", "2-4"),
    ] {
        let arrays = read(text, choice).unwrap();
        assert_eq!(values(&arrays, OBSERVATIONS), VALUES, "{text:?}");
    }
    let arrays = read(LOG, "obs.a=2,3,actions=act_*").unwrap();
    assert_eq!(arrays.keys().collect::<Vec<_>>(), ["actions", "obs.a"]);
    assert_eq!(values(&arrays, "obs.a"), [0.5, -1.0, 3.0, 0.4]);
    assert_eq!(values(&arrays, "actions"), [7.0, 8.0]);
}

#[test]
fn a_broken_row_or_choice_is_named() {
    for (text, choice, expected) in [
        ("1,2,3\n\n4,5\n7,8,9\n", "", "line 3 has 2 values"),
        ("1.5,2.5\r\n3.5,4.5\r\n5.", "", "line 3 has 1 values, and the first row 2; if it was cut"),
        ("1,2,3\r4,,6\r", "", "line 2, column 2"),
        ("x,y\n1,\n2,3\n", "", "line 2, column 2"),
        ("1,oops,3\n4,5,6\n", "", "line 1, column 2 is 'oops'"),
        ("1,2\n#N/A,3\n", "", "line 2, column 1 is '#N/A'"),
        ("N/A,N/A,1\n1,2,3\n", "", "line 1, column 1"),
        ("0.5\t1,234\n", "", "both points and commas"),
        ("x,y\n", "", "no rows"),
        ("t,x\n1,2\n2,4\nMean,3\n", "x", "line 4, column 1 is 'Mean'"),
        ("t,x\n03:04,2\n03:05,4\nTotal,6\n", "x", "line 4, column 1 is 'Total'"),
        (LOG, "obs_3", "columns 1 (time), 2-4 (obs_0..obs_2), 5 (act_0)"),
        (LOG, "obs_2..obs_0", "matches no column"),
        (LOG, "x*", "matches no column"),
        (LOG, "0-2", "out of range"),
        (LOG, "2-6", "out of range"),
        (LOG, "2..4", "FIRST-LAST with places"),
        (LOG, "command=2", "write obs.command="),
        (LOG, "2,observations=3", "chosen twice"),
        ("x,x\n1,2\n", "x", "several columns"),
        ("0,1,2\n5,6,7\n", "1", "both a place and a name"),
    ] {
        let error = read(text, choice).unwrap_err().to_string();
        assert!(error.contains(expected), "{text:?}: {error}");
    }
}

#[test]
fn what_may_be_misread_is_noted() {
    assert_eq!(read(LOG, "obs_*").unwrap().notes, [""; 0]);
    for (text, choice, expected) in [
        (LOG, "", "'time' is taken to be part of the observation"),
        ("o1,o10,o2\n1,2,3\n", "o*", "'o10' is taken before 'o2'"),
        ("1,2e-01\n3,4e-0", "", "line 2 has no line end"),
        ("time,1,2,3\n0.0,0.5,-1,2\n", "2-4", "above line 2 starts with a name"),
        ("t,x,y\n0,00,0,5,1,5\n0,02,3,0,0,4\n", "2-3", "header has 3 names, and line 2 has 6"),
        ("x,y,note\n1,2,\"a\n3,4,b\n5,6,c\n", "x,y", "stray quote"),
        ("0,1,2\n5,6,7\n", "", "line 1 counts from 0, and is taken to be a header"),
        ("x,y,z\n0,1,2\n", "", "line 2 counts from 0, and is taken to be data"),
    ] {
        let notes = read(text, choice).unwrap().notes;
        assert!(notes.concat().contains(expected), "{text:?}: {notes:?}");
    }
}
