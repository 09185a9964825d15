use super::prelude::*;

pub fn all() -> Vec<Case> {
    cases! {
        Floats => {
            conv1d(x = any([2, 2, 5]), w = any([2, 2, 2])) => x.conv1d(w, 1, 2, 1, 1),
                "F.conv1d(x, w, padding=1, stride=2)";
            conv1d(x = any([1, 2, 8]), w = any([4, 1, 2])) => x.conv1d(w, 0, 3, 2, 2),
                "F.conv1d(x, w, stride=3, dilation=2, groups=2)";
            conv1d(x = any([0, 2, 3]), w = any([1, 2, 2])) => x.conv1d(w, 0, 1, 1, 1),
                "F.conv1d(x, w)";
            conv2d(x = any([1, 2, 3, 3]), w = any([2, 2, 2, 2])) => x.conv2d(w, 0, 1, 1, 1),
                "F.conv2d(x, w)";
            conv2d(x = any([2, 4, 2, 3]), w = any([2, 2, 2, 2])) => x.conv2d(w, 1, 2, 1, 2),
                "F.conv2d(x, w, padding=1, stride=2, groups=2)";
            conv2d(x = any([1, 1, 5, 4]), w = any([2, 1, 2, 3])) =>
                x.conv2d(w, (0, 2), (2, 1), (1, 2), 1),
                "F.conv2d(x, w, padding=(0, 2), stride=(2, 1), dilation=(1, 2))";
            conv2d(x = any([2, 3, 2, 2]), w = any([2, 3, 1, 1])) => x.conv2d(w, 0, 1, 1, 1),
                "F.conv2d(x, w)";
            conv_transpose1d(x = any([2, 2, 3]), w = any([2, 1, 3])) =>
                x.conv_transpose1d(w, 1, 1, 2, 1, 1),
                "F.conv_transpose1d(x, w, padding=1, output_padding=1, stride=2)";
            conv_transpose1d(x = any([1, 4, 2]), w = any([4, 1, 2])) =>
                x.conv_transpose1d(w, 0, 2, 1, 3, 2),
                "F.conv_transpose1d(x, w, output_padding=2, dilation=3, groups=2)";
            conv_transpose2d(x = any([1, 2, 2, 2]), w = any([2, 1, 2, 3])) =>
                x.conv_transpose2d(w, 1, 1, 2, 1),
                "F.conv_transpose2d(x, w, padding=1, output_padding=1, stride=2)";
            conv_transpose2d_with_groups(x = any([1, 2, 2, 1]), w = any([2, 2, 2, 2])) =>
                x.conv_transpose2d_with_groups(w, 0, 0, 1, (2, 1), 2),
                "F.conv_transpose2d(x, w, dilation=(2, 1), groups=2)";
            avg_pool1d(x = any([1, 2, 5])) => x.avg_pool1d(3, 2, 1), "F.avg_pool1d(x, 3, 2, 1)";
            avg_pool2d(x = any([2, 1, 2, 5])) => x.avg_pool2d(2), "F.avg_pool2d(x, 2)";
            avg_pool2d_with_stride(x = any([1, 1, 3, 4])) =>
                x.avg_pool2d_with_stride((2, 3), (1, 1)),
                "F.avg_pool2d(x, (2, 3), 1)";
            avg_pool2d_with_padding(x = any([1, 2, 3, 3])) => x.avg_pool2d_with_padding(3, 2, 1),
                "F.avg_pool2d(x, 3, 2, 1)";
            max_pool1d(x = any([1, 2, 6])) => x.max_pool1d(3, 1, 1), "F.max_pool1d(x, 3, 1, 1)";
            max_pool2d(x = any([2, 1, 2, 5])) => x.max_pool2d(2), "F.max_pool2d(x, 2)";
            max_pool2d_with_stride(x = any([1, 1, 4, 4])) =>
                x.max_pool2d_with_stride((2, 3), (2, 1)),
                "F.max_pool2d(x, (2, 3), (2, 1))";
            max_pool2d_with_padding(x = any([1, 2, 4, 3])) => x.max_pool2d_with_padding(3, 2, 1),
                "F.max_pool2d(x, 3, 2, 1)";
            adaptive_avg_pool1d(x = any([1, 2, 3])) => x.adaptive_avg_pool1d(5),
                "F.adaptive_avg_pool1d(x, 5)";
            adaptive_avg_pool2d(x = any([1, 1, 5, 4])) => x.adaptive_avg_pool2d(3),
                "F.adaptive_avg_pool2d(x, 3)";
            adaptive_avg_pool2d(x = any([1, 2, 2, 4])) => x.adaptive_avg_pool2d((1, 2)),
                "F.adaptive_avg_pool2d(x, (1, 2))";
            adaptive_avg_pool2d(x = any([2, 2, 2, 2])) => x.adaptive_avg_pool2d(1),
                "F.adaptive_avg_pool2d(x, 1)";
            adaptive_max_pool1d(x = any([1, 2, 7])) => x.adaptive_max_pool1d(4),
                "F.adaptive_max_pool1d(x, 4)";
            adaptive_max_pool2d(x = any([1, 1, 5, 5])) => x.adaptive_max_pool2d((3, 2)),
                "F.adaptive_max_pool2d(x, (3, 2))";
            upsample_bilinear2d(x = any([1, 1, 3, 4])) => x.upsample_bilinear2d(5, 3, false),
                "F.interpolate(x, (5, 3), mode='bilinear')";
            upsample_bilinear2d(x = any([1, 2, 2, 3])) => x.upsample_bilinear2d(4, 1, true),
                "F.interpolate(x, (4, 1), mode='bilinear', align_corners=True)";
            upsample_bilinear2d_with_scale(x = any([1, 1, 3, 3])) =>
                x.upsample_bilinear2d_with_scale(1.5, 1.7, false),
                "F.interpolate(x, scale_factor=(1.5, 1.7), mode='bilinear')";
        }
        All => {
            upsample_nearest1d(x = any([1, 2, 3])) => x.upsample_nearest1d(7),
                "F.interpolate(x.double(), 7)";
            interpolate1d(x = any([1, 1, 5])) => x.interpolate1d(3), "F.interpolate(x.double(), 3)";
            upsample_nearest2d(x = any([1, 2, 2, 2])) => x.upsample_nearest2d(4, 2),
                "F.interpolate(x.double(), (4, 2))";
            interpolate2d(x = any([1, 1, 2, 3])) => x.interpolate2d(6, 2),
                "F.interpolate(x.double(), (6, 2))";
        }
    }
}
