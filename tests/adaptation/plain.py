"""The equations as plain loops, sharing no code with scripts/. Pixels and nodes are lists of vectors."""

import math
from itertools import permutations, product

import torch

SMOOTH = 1e-5


def pixels(image):
    """(channels, *size) -> a list of (channels,) vectors."""
    return list(image.flatten(1).T)


def softmax(scores):
    return scores.exp() / scores.exp().sum(0)


def one_hot(classes, count):
    return torch.stack([classes == c for c in range(count)]).double()


def cells(image, size):
    """The mean of each cell of a grid that divides the image, as a list of vectors."""
    steps = [whole // side for whole, side in zip(image.shape[1:], size, strict=True)]
    windows = [[slice(i * step, (i + 1) * step) for i in range(side)] for side, step in zip(size, steps, strict=True)]
    return [image[:, *window].flatten(1).mean(1) for window in product(*windows)]


def hybrid_loss(prediction, eta):
    """Eq. 2, plus ηC."""
    count = prediction.logits.shape[1]
    labelled = [
        (softmax(scores), int(label))
        for logits, classes in zip(prediction.logits, prediction.classes, strict=True)
        for scores, label in zip(pixels(logits), classes.flatten(), strict=True)
        if label < count
    ]
    loss = -sum(m[y].log() for m, y in labelled) / len(labelled)
    for c in range(count):
        overlap = sum(m[c] for m, y in labelled if y == c)
        total = sum(m[c] + (y == c) for m, y in labelled)
        loss = loss + eta * (1 - (2 * overlap + SMOOTH) / (total + SMOOTH))
    return loss


def joint(f, m, r_f, r_m):
    """Eq. 4 at one pixel."""
    outputs = r_f.shape[1]
    return torch.stack([f.dot(r_f[:, o]) * m.dot(r_m[:, o]) / math.sqrt(outputs) for o in range(outputs)])


def domain_loss(cdd, source, target, size):
    """Eq. 3, with no gradient reversal."""

    def probability_of_source(features, logits):
        pairs = zip(cells(features, size), cells(softmax(logits.detach()), size), strict=True)
        j = [joint(f, m, cdd.joint_map.feature_projection, cdd.joint_map.class_projection) for f, m in pairs]
        return cdd.discriminator(torch.stack(j, 1).view(1, -1, *size)).sigmoid()

    d_s, d_t = (torch.cat(list(map(probability_of_source, each.features, each.logits))) for each in (source, target))
    return -d_s.log().mean() - (1 - d_t).log().mean()


def adjacency(h, w):
    """Eq. 5."""
    rows = []
    for h_i in h:
        scores = [w.dot((h_i - h_j).abs()) for h_j in h]
        rows.append(softmax(torch.stack([e if e > 0 else 0.2 * e for e in scores])))
    return torch.stack(rows)


def convolve(a, nodes, weights):
    """Eq. 6 and 7."""
    return [(sum(a_ij * node for a_ij, node in zip(row, nodes, strict=True)) @ weights).relu() for row in a]


def prototypes(graph, features, confidence, size):
    """Eq. 8 over a batch: a list of C vectors."""
    f_tilde, m_tilde = [], []
    for f, m in zip(features, confidence, strict=True):
        a = adjacency(cells(f, size), graph.attention_weights)
        f_tilde += convolve(a, cells(f, size), graph.feature_weights)
        m_tilde += convolve(a, cells(m, size), graph.class_weights)
    totals = sum(m_tilde)
    return [sum(m[c] / totals[c] * f for f, m in zip(f_tilde, m_tilde, strict=True)) for c in range(len(totals))]


def entropy_weights(logits):
    """Eq. 9 over a batch."""
    confidences = [softmax(scores) for image in logits.detach() for scores in pixels(image)]
    return -sum(m * m.log() for m in confidences) / len(confidences)


def distance(first, second):
    return ((first - second) ** 2).sum().sqrt()


def intra(source, target, classes):
    """Eq. 11. A domain is (prototypes, β)."""
    (c_s, beta_s), (c_t, beta_t) = source, target
    total = sum(beta_s[i] * beta_t[i] * distance(c_s[i], c_t[i]) for i in classes)
    return total / sum(beta_s[i] * beta_t[i] for i in classes)


def inter(first, second, classes, margin):
    """Eq. 12."""
    (c_a, beta_a), (c_b, beta_b) = first, second
    pairs = list(permutations(classes, 2))
    total = sum(beta_a[i] * beta_b[j] * max(0, margin - distance(c_a[i], c_b[j])) for i, j in pairs)
    return total / sum(beta_a[i] * beta_b[j] for i, j in pairs)


def alignment(s, t, classes, margin):
    """Eq. 10."""
    return intra(s, t, classes) + sum(inter(a, b, classes, margin) for a, b in [(s, s), (s, t), (t, t)]) / 3


def ccpa_loss(aligner, source, target, size, classes):
    """Eq. 5-12 over the classes given."""
    domains = []
    for logits, features, labels in source, target:
        if aligner.use_classes:
            confidence = [one_hot(image, logits.shape[1]) for image in labels]
        else:
            confidence = [softmax(image.detach() if aligner.detach_confidence else image) for image in logits]
        centres = prototypes(aligner.graph, features, confidence, size)
        if aligner.unit_length:
            centres = [centre / distance(centre, 0) for centre in centres]
        domains.append((centres, entropy_weights(logits)))
    return alignment(*domains, classes, aligner.margin)
