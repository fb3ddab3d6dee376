use fastrand::Rng;

use super::*;

fn request(bytes: u64, born: usize, dies: usize, reuse: Reuse) -> Request {
    Request { bytes, born, dies, reuse }
}

fn any_requests(rng: &mut Rng, count: usize) -> Vec<Request> {
    let mut requests = Vec::<Request>::new();
    for born in 0..count {
        let earlier = born.checked_sub(rng.usize(1..4));
        let (bytes, reuse) = match (earlier, rng.u8(..4)) {
            (Some(of), 0) => (requests[of].bytes, Reuse::Renames(of)),
            (Some(of), 1) => (requests[of].bytes, Reuse::InPlace(vec![of])),
            _ => (rng.u64(..200), Reuse::None),
        };
        requests.push(request(bytes, born, born + rng.usize(..5), reuse));
    }
    requests
}

/// Runs the steps on real memory, in which each byte holds the number of the value last written there.
fn survives(requests: &[Request], layout: &Layout) -> bool {
    let place = |index: usize| layout.offsets[index] as usize..(layout.offsets[index] + requests[index].bytes) as usize;
    let (mut memory, mut value) = (vec![usize::MAX; layout.total as usize], Vec::new());
    requests.iter().enumerate().all(|(step, new)| {
        value.push(match new.reuse {
            Reuse::Renames(of) if place(of) == place(step) => value[of],
            _ => step,
        });
        if value[step] == step {
            memory[place(step)].fill(step);
        }
        let consumed =
            |old| new.reuse == Reuse::InPlace(vec![old]) && requests[old].dies == step && place(old) == place(step);
        let mut live = (0..=step).filter(|&old| requests[old].dies >= step && !consumed(old));
        live.all(|old| memory[place(old)].iter().all(|&byte| byte == value[old]))
    })
}

#[test]
fn plans_pass_and_whatever_passes_survives_a_run() {
    let (rng, mut rejected) = (&mut Rng::with_seed(1), 0);
    for _ in 0..1000 {
        let requests = any_requests(rng, 12);
        let mut layout = plan(&requests).unwrap();
        assert_eq!(check(&requests, &layout), Ok(()), "{requests:?} {layout:?}");
        assert!(survives(&requests, &layout) && layout.peak <= layout.total, "{requests:?} {layout:?}");
        layout.offsets[rng.usize(..12)] = layout.offsets[rng.usize(..12)] + rng.u64(..2);
        match check(&requests, &layout) {
            Ok(()) => assert!(survives(&requests, &layout), "{requests:?} {layout:?}"),
            Err(_) => rejected += 1,
        }
    }
    assert!(rejected > 300);
}

#[test]
fn only_an_input_that_dies_is_overwritten() {
    let chain = |dies| [request(64, 0, dies, Reuse::None), request(64, 1, 2, Reuse::InPlace(vec![0]))];
    let shared = plan(&chain(1)).unwrap();
    assert_eq!((shared.total, plan(&chain(2)).unwrap().total), (64, 128));
    assert_eq!(check(&chain(2), &shared), Err(Fault::Overlap(0, 1)));
    assert_eq!(check(&chain(1), &Layout { total: 63, ..shared }), Err(Fault::Outside(0)));
}

#[test]
fn a_live_rename_protects_its_bytes() {
    let requests = [
        request(64, 0, 2, Reuse::None),
        request(64, 1, 2, Reuse::Renames(0)),
        request(64, 2, 3, Reuse::InPlace(vec![0])),
    ];
    assert_eq!(plan(&requests).unwrap().total, 128);
    assert_eq!(check(&requests, &Layout { offsets: vec![0; 3], total: 64, peak: 64 }), Err(Fault::Overlap(0, 2)));
}

#[test]
fn a_long_graph_stays_near_its_peak() {
    let requests = any_requests(&mut Rng::with_seed(2), 100_000);
    let layout = plan(&requests).unwrap();
    assert_eq!(check(&requests, &layout), Ok(()));
    assert!(layout.total < 2 * layout.peak, "{} for a peak of {}", layout.total, layout.peak);
}

#[test]
fn an_arena_beyond_64_bits_has_no_plan() {
    assert_eq!(plan(&[(); 2].map(|()| request(1 << 63, 0, 1, Reuse::None))), None);
}
